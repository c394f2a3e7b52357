package sqlitestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/drip/drip/ticker"
)

// On Unix, closing any descriptor of a file drops every lock that SQLite holds on it in
// this process. So only SQLite reads a file that may be in use, the lock against a second
// Open is on a file of its own, and creating lets only one goroutine find a file missing.
var creating sync.Mutex

const private = 0o600 // SQLite gives its side files the database's mode

var (
	errForeign = errors.New("not a drip job store")
	errDamaged = errors.New("the file is damaged")
)

// locate creates the file if it is missing, and returns its absolute path with no links
// in it, so that every name for the file leads to the same lock.
func locate(name string) (string, error) {
	if name == "" {
		return "", fmt.Errorf("%w path: got none, want a file's name", ticker.ErrInvalid)
	}
	creating.Lock()
	defer creating.Unlock()
	switch info, err := os.Stat(name); {
	case errors.Is(err, fs.ErrNotExist):
		f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE, private)
		if err != nil {
			return "", err
		}
		_ = f.Close() // nothing was written
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", errors.New("it is a folder or a device, not a file")
	case info.Mode()&0o200 == 0:
		return "", fmt.Errorf("the file is read-only: %w", fs.ErrPermission)
	}
	path, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// lockFile takes a lock that the operating system drops when the process ends.
func lockFile(path string) (*flock.Flock, error) {
	lock := flock.New(path+"-lock", flock.SetPermissions(private))
	if locked, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("the file is %w, by another process or an earlier Open", ErrInUse)
	}
	return lock, nil
}

// removeLock is only for a file that nobody can open. Otherwise one process could lock
// the removed file while another locks a new one.
func removeLock(lock *flock.Flock) { _ = os.Remove(lock.Path()) }

// openFile connects to the file, once it has proved sound or has been given its tables.
func openFile(path string) (*conn, error) {
	empty, err := inspect(path)
	switch code(err) {
	case sqlite3.SQLITE_NOTADB:
		err = fmt.Errorf("%w: %w", errForeign, err)
	case sqlite3.SQLITE_CORRUPT:
		err = fmt.Errorf("%w: %w", errDamaged, err)
	case sqlite3.SQLITE_IOERR:
		err = fmt.Errorf("the disk is full or failing: %w", err)
	case sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN:
		err = fmt.Errorf("the file and its folder must be writable: %w", err)
	}
	if err == nil && empty {
		err = create(path)
	}
	if err != nil {
		return nil, err
	}
	return connect(path)
}

// inspect returns an error unless the file is empty or is a sound job store. It changes nothing.
func inspect(path string) (empty bool, err error) {
	// A connection that can write folds the log into the file when it closes. One that
	// cannot leaves a new log behind if there was none.
	logged, mode := sizeOf(path+"-wal") > 0, "mode=rw"
	if logged {
		mode = "mode=ro"
	}
	if logged && sizeOf(path) == 0 { // SQLite would delete the log
		return false, fmt.Errorf("%w: it is empty or was removed, but %s-wal is still there", errDamaged, filepath.Base(path))
	}
	db, err := openSQL(path, mode)
	if err != nil {
		return false, err
	}
	defer db.Close()

	var id, version, pages int64
	err = db.QueryRow(`SELECT * FROM pragma_application_id, pragma_user_version, pragma_page_count`).Scan(&id, &version, &pages)
	switch size := sizeOf(path); { // only now, since the query undoes a create that a crash cut short
	case err != nil:
		return false, err
	case size == 0:
		return true, nil
	case id != applicationID:
		return false, errForeign
	case version != format:
		return false, fmt.Errorf("the file is in format %d, and this release reads format %d: use a newer release", version, format)
	case size < pages*pageSize && (!logged || size%pageSize != 0): // whole pages may be in the log
		return false, fmt.Errorf("%w: it has %d of its %d bytes", errDamaged, size, pages*pageSize)
	}
	if _, err := db.Exec(`SELECT 1 FROM jobs, failed, calendars LIMIT 0`); err != nil {
		return false, fmt.Errorf("%w: %w", errDamaged, err)
	}
	var finding string
	if err := db.QueryRow(`PRAGMA quick_check(1)`).Scan(&finding); err != nil {
		return false, err
	} else if finding != "ok" {
		return false, fmt.Errorf("%w: %s", errDamaged, finding)
	}
	return false, nil
}

// create turns an empty file into a job store, in one transaction.
func create(path string) error {
	if err := os.Chmod(path, private); err != nil { // someone else may have made it
		return err
	}
	db, err := openSQL(path, "mode=rw")
	if err != nil {
		return err
	}
	_, err = db.Exec(fmt.Sprintf(`PRAGMA page_size = %d; BEGIN; PRAGMA auto_vacuum = INCREMENTAL;
		PRAGMA application_id = %d; PRAGMA user_version = %d; %s COMMIT`, pageSize, applicationID, format, schema))
	return errors.Join(err, db.Close())
}

// sizeOf returns 0 for a file that is missing.
func sizeOf(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}
