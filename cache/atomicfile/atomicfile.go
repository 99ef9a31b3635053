// Package atomicfile replaces a file in one step, on Windows too: a reader, or a start after a crash,
// finds the old content or the new, and never a part.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

// TempPrefix starts the name of a file that is being written.
const TempPrefix = ".quarantine-"

// Write gives the file at path this content and mode. If it fails, the file is as it was.
func Write(path string, data []byte, mode fs.FileMode) error { return write(path, data, mode, Rename) }

// Create is Write, but fails with [fs.ErrExist] if there is such a file.
func Create(path string, data []byte, mode fs.FileMode) error { return write(path, data, mode, link) }

func link(from, to string) error {
	err := os.Link(from, to)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	// Some file systems have no links, and there two writers at the same moment can both succeed.
	if _, err := os.Lstat(to); err == nil {
		return fs.ErrExist
	}
	return Rename(from, to)
}

func write(path string, data []byte, mode fs.FileMode, place func(from, to string) error) error {
	temp, err := os.CreateTemp(filepath.Dir(path), TempPrefix+"*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(data)
	if err := errors.Join(err, temp.Chmod(mode), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return place(temp.Name(), path)
}

// Rename moves a closed file over another. Windows refuses that while any program has either one open,
// as a reader or a virus scanner does for a moment, so there it tries for about two seconds.
func Rename(from, to string) error {
	return retry(runtime.GOOS, func() error { return os.Rename(from, to) }, time.Sleep)
}

const longestPause = 1024 * time.Millisecond

func retry(goos string, rename func() error, sleep func(time.Duration)) error {
	for pause := time.Millisecond; ; pause *= 2 {
		err := rename()
		if !isInUse(goos, err) || pause > longestPause {
			return err
		}
		sleep(pause)
	}
}

// Windows's error codes, which other systems use for other things.
const (
	accessDenied     syscall.Errno = 5
	sharingViolation syscall.Errno = 32
	lockViolation    syscall.Errno = 33
)

func isInUse(goos string, err error) bool {
	code, _ := errors.AsType[syscall.Errno](err)
	return goos == "windows" && (code == accessDenied || code == sharingViolation || code == lockViolation)
}
