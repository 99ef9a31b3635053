// Package rescue keeps a panic in one request from ending the process that serves the others.
package rescue

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/rs/zerolog"
)

var errBug = errors.New("a bug in quarantine stopped this request; please report it, with the service's log")

// Into, when deferred, turns a panic into *err and logs where it happened.
func Into(err *error, log *zerolog.Logger) {
	value := recover()
	if value == nil {
		return
	}
	cause := fmt.Sprintf("%T", value) // only the runtime's own messages are sure to quote no payload
	if fault, ok := value.(runtime.Error); ok {
		cause = fault.Error()
	}
	log.Error().Str("panic", cause).Bytes("stack", debug.Stack()).Msg("a request panicked")
	*err = errBug
}
