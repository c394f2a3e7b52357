package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const checkpointFile, rejectedFile = "checkpoint.json", "rejected.jsonl"

// A checkpoint says that every row up to LastID has been stored or rejected.
type checkpoint struct {
	LastID        int
	Rejected      int
	RejectedBytes int64 // the length of the file that lists them
}

// A state is the directory in which a backfill keeps its checkpoint and its rejected rows.
type state struct {
	checkpoint
	dir      string
	rejected *os.File
}

// openState cuts the list of rejected rows back to the checkpoint, since the rows
// after that will be sent again. So each is listed once, however a run ended.
func openState(dir string) (*state, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	s, path := &state{dir: dir}, filepath.Join(dir, checkpointFile)
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &s.checkpoint)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot resume from %s: %w", path, err)
	}
	if s.rejected, err = os.OpenFile(filepath.Join(dir, rejectedFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644); err != nil {
		return nil, err
	}
	info, err := s.rejected.Stat()
	if err == nil {
		s.RejectedBytes = min(s.RejectedBytes, info.Size()) // someone may have moved the list away
		err = os.Truncate(s.rejected.Name(), s.RejectedBytes)
	}
	if err != nil {
		return nil, errors.Join(err, s.rejected.Close())
	}
	return s, nil
}

func (s *state) reject(r row, reason error) error {
	line, err := json.Marshal(struct {
		Row    row
		Reason string
	}{r, reason.Error()})
	if err != nil {
		return err
	}
	n, err := s.rejected.Write(append(line, '\n'))
	if err == nil {
		s.Rejected, s.RejectedBytes = s.Rejected+1, s.RejectedBytes+int64(n)
	}
	return err
}

// save replaces the checkpoint in one step, once all that it speaks of is on disk.
func (s *state) save() error {
	path := filepath.Join(s.dir, checkpointFile)
	next, err := os.Create(path + ".new")
	if err != nil {
		return err
	}
	if err := errors.Join(s.rejected.Sync(), json.NewEncoder(next).Encode(s.checkpoint), next.Sync(), next.Close()); err != nil {
		return err
	}
	return os.Rename(next.Name(), path)
}

func (s *state) close() error { return errors.Join(s.save(), s.rejected.Close()) }
