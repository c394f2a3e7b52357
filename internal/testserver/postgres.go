//go:build unix

package testserver

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// Postgres is a new, empty cluster. [Server.PostgresURL] connects to it.
func Postgres() Spec {
	return Spec{
		program: "postgres", dirs: "/usr/lib/postgresql/*/bin", debian: "postgresql", quit: syscall.SIGQUIT,
		prepare: preparePostgres,
		ready: func(s *Server) error {
			return exec.Command(s.sibling("pg_isready"), "-d", s.PostgresURL()).Run()
		},
	}
}

// PostgresURL returns the address of the cluster's default database.
func (s *Server) PostgresURL() string {
	return "postgres://postgres@" + s.Addr + "/postgres?sslmode=disable"
}

func preparePostgres(s *Server) (*exec.Cmd, error) {
	owner, err := unprivileged(s.dir)
	if err != nil {
		return nil, err
	}
	initdb := exec.Command(s.sibling("initdb"), "-D", "data", "-U", "postgres", "-A", "trust", "--no-sync", "--no-locale", "-E", "UTF8")
	initdb.Dir, initdb.SysProcAttr = s.dir, owner
	if output, err := initdb.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, output)
	}
	cmd := exec.Command(s.path, "-D", "data", "-h", "127.0.0.1", "-p", s.port(), "-k", "", "-F")
	cmd.SysProcAttr = owner
	return cmd, nil
}

// unprivileged gives dir to the user nobody if we are root, as whom PostgreSQL
// will not run, and returns how to start a process as dir's owner.
func unprivileged(dir string) (*syscall.SysProcAttr, error) {
	if os.Geteuid() != 0 {
		return &syscall.SysProcAttr{}, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}},
		errors.Join(uidErr, gidErr, os.Chown(dir, uid, gid))
}

// sibling returns a program that is installed beside the server, and may not be on PATH.
func (s *Server) sibling(program string) string {
	server, _ := filepath.EvalSymlinks(s.path) // it has been found already
	return filepath.Join(filepath.Dir(server), program)
}
