package testserver

import (
	"os"
	"os/exec"
)

// Redis saves nothing, so a restart loses its keys and its scripts.
func Redis() Spec {
	return Spec{
		program: "redis-server", dirs: "/usr/bin", debian: "redis-server", quit: os.Kill,
		prepare: func(s *Server) (*exec.Cmd, error) {
			return exec.Command(s.path, "--bind", "127.0.0.1", "--port", s.port(), "--save", ""), nil
		},
	}
}
