package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

const journalHeader = "sums of an unfinished batch\n"

var errUnsaved = errors.New("cannot save progress")

// A journal keeps the sums made so far. Each entry is a newline, the sum and the
// file's identity, so one that a crash cut short matches no file and spoils no other.
type journal struct {
	*os.File
	sums map[string]string // of earlier runs, by identity
}

func identity(f file) string { return fmt.Sprintf("%d %d %q", f.size, f.modified.UnixNano(), f.path) }

func openJournal(path string) (*journal, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(f)
	switch {
	case err != nil:
	case len(text) == 0:
		_, err = f.WriteString(journalHeader)
	case !strings.HasPrefix(string(text), journalHeader):
		err = fmt.Errorf("%s is not a state file of this program: name another with -state", path)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	j := &journal{f, map[string]string{}}
	for entry := range strings.SplitSeq(string(text), "\n") {
		sum, id, _ := strings.Cut(entry, " ")
		j.sums[id] = sum
	}
	return j, nil
}

// sum returns f's sum from an earlier run, or "" if f has none or has changed since.
func (j *journal) sum(f file) string { return j.sums[identity(f)] }

// add is one unbuffered write, so workers can call it at once, and the entry outlives a kill.
func (j *journal) add(f file, sum string) error {
	if _, err := fmt.Fprintf(j, "\n%s %s", sum, identity(f)); err != nil {
		return fmt.Errorf("%w: %w", errUnsaved, err)
	}
	return nil
}

func (j *journal) remove() error { return errors.Join(j.Close(), os.Remove(j.Name())) }
