//go:build !linux

package upstream

import "os"

// Tap is a plain file, since only Linux can lend one.
type Tap = os.File

// NewTap returns f.
func NewTap(f *os.File) *Tap { return f }
