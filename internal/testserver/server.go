// Package testserver runs real servers on loopback, for tests and benchmarks.
package testserver

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

const startTimeout = 30 * time.Second

var errNotInstalled = errors.New("is not installed")

// A Spec says how to run one kind of server.
type Spec struct {
	program string // looked for on PATH, then in dirs
	dirs    string // a glob
	debian  string // the package that has it
	quit    os.Signal

	// addr finds an address to serve on. By default it is any free port.
	addr func() (string, error)
	// prepare fills s.dir, and returns the command that serves on s.Addr.
	prepare func(s *Server) (*exec.Cmd, error)
	// ready returns nil once the server answers. By default it is a connection that succeeds.
	ready func(s *Server) error
}

// A Server is a running process with a directory of its own.
type Server struct {
	Addr string // host:port

	spec      Spec
	path, dir string
	cmd       *exec.Cmd
	exited    chan struct{}
}

// Start runs a server until the test ends. If the program is not installed it
// skips the test, or fails it when CI is set.
func Start(t testing.TB, spec Spec) *Server {
	t.Helper()
	s, err := spec.Start()
	if errors.Is(err, errNotInstalled) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	return s
}

// Start runs a server until its Stop is called.
func (spec Spec) Start() (*Server, error) {
	path, err := spec.find()
	if err != nil {
		return nil, err
	}
	if spec.addr == nil {
		spec.addr = freeAddr
	}
	addr, err := spec.addr()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "drip-"+spec.program)
	if err != nil {
		return nil, err
	}
	s := &Server{Addr: addr, spec: spec, path: path, dir: dir}
	if err := s.Restart(); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (spec Spec) find() (string, error) {
	elsewhere, _ := filepath.Glob(filepath.Join(spec.dirs, spec.program)) // the pattern is well formed
	for _, name := range append([]string{spec.program}, elsewhere...) {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s %w; on Debian: apt-get install %s", spec.program, errNotInstalled, spec.debian)
}

func freeAddr() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}

// Restart runs a server that has been killed, on the same address, and waits until it answers.
func (s *Server) Restart() error {
	cmd, err := s.spec.prepare(s)
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(s.dir, "output"))
	if err != nil {
		return err
	}
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // it is ended by a signal, so this is always an error
		close(exited)
	}()
	for limit := time.After(startTimeout); ; {
		if err = s.answers(); err == nil {
			return nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-exited:
		case <-limit:
		}
		output, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%s did not start: %w\n%s", s.spec.program, err, output)
	}
}

func (s *Server) answers() error {
	if s.spec.ready != nil {
		return s.spec.ready(s)
	}
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

// Signal sends sig to the server's process.
func (s *Server) Signal(sig os.Signal) error { return s.cmd.Process.Signal(sig) }

// Kill ends the server without warning, and keeps its address for Restart.
func (s *Server) Kill() { s.end(os.Kill) }

// Stop ends the server and removes its files.
func (s *Server) Stop() {
	s.end(s.spec.quit)
	_ = os.RemoveAll(s.dir) // at worst a temporary directory stays
}

func (s *Server) end(sig os.Signal) {
	if s.cmd == nil {
		return
	}
	if s.Signal(sig) != nil {
		_ = s.cmd.Process.Kill() // it has ended already, or this system has no such signal
	}
	<-s.exited
}

func (s *Server) port() string {
	_, port, _ := net.SplitHostPort(s.Addr)
	return port
}
