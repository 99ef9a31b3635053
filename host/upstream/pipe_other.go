//go:build !linux

package upstream

import "io"

// GrowPipe does nothing: only Linux can enlarge a pipe's buffer.
func GrowPipe(io.Reader) {}
