package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// A file is one job.
type file struct {
	path     string
	size     int64
	modified time.Time
}

// list returns the regular files under dir, except the one at skip, and an error
// for each part that it could not read. It follows no symbolic link but dir itself.
func list(dir, skip string) (files []file, unlisted []error, err error) {
	skipped, _ := os.Stat(skip) // nil if there is no such file
	root := dir + string(filepath.Separator)
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if path == root {
			return err
		}
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err != nil {
			unlisted = append(unlisted, err)
		} else if info.Mode().IsRegular() && !os.SameFile(info, skipped) {
			files = append(files, file{path, info.Size(), info.ModTime()})
		}
		return nil
	})
	return files, unlisted, err
}
