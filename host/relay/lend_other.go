//go:build !linux

package relay

import (
	"context"
	"io"
)

// lend needs Linux's splice, to know after a kill what was written.
func lend(_ context.Context, _ *Relay, in io.Reader, _ *lineWriter, _ func(func())) io.Reader {
	return in
}
