// Package guesttest holds what the built-in guests' tests share.
package guesttest

import (
	"strings"
	"testing"

	"quarantine.example/quarantine/guests/sdk"
)

// A Case is one call of a guest, and either its whole output or part of its error.
type Case struct{ Name, Input, Args, Want, WantErr string }

// Check runs each case through guest.
func Check(t *testing.T, guest sdk.Func, cases []Case) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			out, err := guest([]byte(c.Input), []byte(c.Args))
			_, withoutInput := guest(nil, []byte(c.Args))
			if sdk.IsBadArgs(err) != sdk.IsBadArgs(withoutInput) {
				t.Errorf("the input decides whether the arguments are blamed: %v; with none: %v", err, withoutInput)
			}
			switch {
			case c.WantErr != "":
				if err == nil || !strings.Contains(err.Error(), c.WantErr) {
					t.Errorf("got %q and the error %v, want an error with %q", out, err, c.WantErr)
				}
			case err != nil:
				t.Error(err)
			case string(out) != c.Want:
				t.Errorf("\n got %q\nwant %q", out, c.Want)
			}
		})
	}
}
