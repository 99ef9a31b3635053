// Package disk writes the state folder's small files.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"quarantine.example/quarantine/cache/atomicfile"
)

// WriteFile replaces a file whole, and returns when the new one would survive a power loss.
func WriteFile(path string, data []byte) error {
	if err := atomicfile.Write(path, data, 0o600); err != nil {
		return Explain(err)
	}
	SyncFolder(filepath.Dir(path))
	return nil
}

// CreateFile is WriteFile, but leaves a file that is already there as it is.
func CreateFile(path string, data []byte) error {
	if err := atomicfile.Create(path, data, 0o600); err != nil && !errors.Is(err, fs.ErrExist) {
		return Explain(err)
	}
	SyncFolder(filepath.Dir(path))
	return nil
}

// Append adds data to the end of a file, and returns when it would survive a power loss.
func Append(path string, data []byte) error { return writeInPlace(path, data, os.O_APPEND) }

// Overwrite is Append, but writes over the start of the file and leaves the rest.
func Overwrite(path string, data []byte) error { return writeInPlace(path, data, 0) }

func writeInPlace(path string, data []byte, flag int) error {
	file, err := os.OpenFile(path, os.O_WRONLY|flag, 0)
	if err != nil {
		return Explain(err)
	}
	_, err = file.Write(data)
	return Explain(errors.Join(err, file.Sync(), file.Close()))
}

// Rename moves a file or a folder, and returns when that would survive a power loss.
func Rename(from, to string) error {
	if err := atomicfile.Rename(from, to); err != nil {
		return Explain(err)
	}
	SyncFolder(filepath.Dir(to))
	SyncFolder(filepath.Dir(from))
	return nil
}

// SyncFolder makes a folder's list of files survive a power loss, on the systems that can.
func SyncFolder(path string) {
	if file, err := os.Open(path); err == nil {
		_ = file.Sync()
		_ = file.Close()
	}
}

// Explain adds the next step to an error of the file system.
func Explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot use the state folder: %w; check its permissions and free space", err)
}
