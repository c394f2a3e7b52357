package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// load returns the jobs that were saved. The file stays until the next save, so
// after a crash they run again, which is better than not at all.
func load(path string) (jobs []string, err error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &jobs); err != nil {
		return nil, fmt.Errorf("%s is not a JSON list of jobs: %w", path, err)
	}
	return jobs, nil
}

// save replaces the file whole, so that a crash cannot leave half of it.
func save(path string, jobs []string) error {
	f, err := os.Create(path + ".new")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(f).Encode(append([]string{}, jobs...)), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
