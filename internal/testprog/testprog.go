// Package testprog lets a test run its own package's main function as a real
// process, to give it flags and signals. The process is the test binary again,
// so nothing is built and the race detector covers it too.
package testprog

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	childVar = "DRIP_TEST_CHILD"
	patience = time.Minute
)

// Main runs main and exits if this process was started by [Start]. Call it first in TestMain.
func Main(main func()) {
	if os.Getenv(childVar) != "" {
		main()
		os.Exit(0)
	}
}

// A Process is one run of main.
type Process struct {
	Stdout, Stderr Output

	t   testing.TB
	cmd *exec.Cmd
}

// Start runs main with the given standard input and arguments. The process is
// killed if it outlives the test.
func Start(t testing.TB, stdin string, args ...string) *Process {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	p := &Process{t: t, cmd: exec.CommandContext(t.Context(), self, args...)}
	p.cmd.Env = append(os.Environ(), childVar+"=1", "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(stdin), &p.Stdout, &p.Stderr
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Wait() })
	return p
}

// Wait returns the exit code once the process has ended: -1 if a signal ended it.
func (p *Process) Wait() int {
	_ = p.cmd.Wait() // the code says it all
	return p.cmd.ProcessState.ExitCode()
}

// Signal sends sig to the process.
func (p *Process) Signal(sig os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil {
		p.t.Fatal(err)
	}
}

// Await returns the lines of out, which is p's Stdout or Stderr, once there are at least n.
func (p *Process) Await(out *Output, n int) []string {
	p.t.Helper()
	for start := time.Now(); time.Since(start) < patience; time.Sleep(5 * time.Millisecond) {
		if lines := out.Lines(); len(lines) >= n {
			return lines
		}
	}
	p.t.Fatalf("no %d lines after %v\nstdout: %s\nstderr: %s", n, patience, &p.Stdout, &p.Stderr)
	return nil
}

// An Output is what a process has written so far.
type Output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

// Write appends to o.
func (o *Output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(b)
}

// String returns all of o.
func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Lines returns o's complete lines, without their endings.
func (o *Output) Lines() []string {
	lines := strings.Split(o.String(), "\n")
	return lines[:len(lines)-1]
}
