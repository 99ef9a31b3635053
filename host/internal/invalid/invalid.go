// Package invalid marks the errors that a caller's own input caused.
package invalid

import (
	"errors"
	"fmt"
)

// Err is what every such error is, for [errors.Is].
var Err = errors.New("invalid request")

type marked struct{ error }

func (marked) Is(target error) bool { return target == Err }

func (m marked) Unwrap() error { return m.error }

// Because marks cause. If a model is to read it, cause must carry a phrase of package words.
func Because(cause error) error { return marked{cause} }

// Errorf returns a marked error for a person or a program.
func Errorf(format string, args ...any) error { return marked{fmt.Errorf(format, args...)} }
