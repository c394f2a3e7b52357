package testserver

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// nginxConfig serves a file, because "return 200" would answer before the limit applies.
const nginxConfig = `
daemon off;
pid nginx.pid;
error_log stderr crit;
events { worker_connections 4096; }
http {
	access_log off;
	keepalive_requests 1000000;
	client_body_temp_path temp;
	proxy_temp_path temp;
	fastcgi_temp_path temp;
	uwsgi_temp_path temp;
	scgi_temp_path temp;
	limit_req_zone $server_port zone=all:1m rate=%dr/s;
	limit_req_status 429;
	server {
		listen %s;
		root .;
		location / {
			limit_req zone=all %s;
			try_files /page =404;
		}
	}
}
`

// Nginx serves one small page at every path, under limit_req with nodelay. That
// is a bucket of burst + 1, and it refuses with a 429 that names no wait.
func Nginx(perSecond, burst int) Spec {
	return Spec{
		program: "nginx", dirs: "/usr/sbin", debian: "nginx-light", quit: syscall.SIGTERM,
		prepare: func(s *Server) (*exec.Cmd, error) {
			return exec.Command(s.path, "-p", s.dir, "-c", "nginx.conf", "-e", "stderr"), errors.Join(
				os.Chmod(s.dir, 0o755), // under root, its workers run as nobody
				os.WriteFile(filepath.Join(s.dir, "page"), []byte("ok\n"), 0o644),
				s.configureNginx(perSecond, burst),
			)
		},
	}
}

// SetNginxLimit has a running nginx change its limit, which takes it about 100 ms.
func (s *Server) SetNginxLimit(perSecond, burst int) error {
	return errors.Join(s.configureNginx(perSecond, burst), s.Signal(syscall.SIGHUP))
}

func (s *Server) configureNginx(perSecond, burst int) error {
	var options string
	if burst > 0 { // nginx refuses burst=0
		options = fmt.Sprintf("burst=%d nodelay", burst)
	}
	return os.WriteFile(filepath.Join(s.dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, perSecond, s.Addr, options), 0o644)
}
