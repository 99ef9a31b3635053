//go:build !(linux && (amd64 || arm64))

package memory

import "errors"

// A file is never made on this system.
type file struct{}

func newFile([]byte) (*file, []byte) { return nil, nil }

func (*file) close([]byte) {}

func (*file) mapOver([]byte) error { return errors.ErrUnsupported }

func (*Linear) restoreWritten() error { return errors.ErrUnsupported }
