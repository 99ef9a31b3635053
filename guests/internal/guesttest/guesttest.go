// Package guesttest holds what the built-in guests' tests share.
package guesttest

import (
	"os"
	"path/filepath"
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

// Corpus returns the real tool outputs that match pattern, by name. It is for
// tests in guests/NAME, and skips the test where the corpus is absent.
func Corpus(t *testing.T, pattern string) map[string][]byte {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join("..", "..", "..", "shared", "corpus", pattern))
	if err != nil {
		t.Fatal(err)
	}
	if len(paths) == 0 {
		t.Skip("no corpus of real tool outputs at ../shared/corpus")
	}
	files := make(map[string][]byte, len(paths))
	for _, path := range paths {
		if files[filepath.Base(path)], err = os.ReadFile(path); err != nil {
			t.Fatal(err)
		}
	}
	return files
}
