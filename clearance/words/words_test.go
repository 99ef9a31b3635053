package words

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestAnArgumentIsNeverReadAsAFormat(t *testing.T) {
	got := Of("%s and %s, 100%", Of("%s"), Number(2))
	if got.String() != "%s and 2, 100%" {
		t.Errorf("got %q", got)
	}
}

func TestANameIsOneShortIdentifier(t *testing.T) {
	for name, want := range map[string]string{
		"mail.v2-beta":           "mail.v2-beta",
		"say \"yes\"\nnow":       "say__yes__now",
		"é":                      "_",
		strings.Repeat("a", 100): strings.Repeat("a", MaxName),
	} {
		if got := Name(name).String(); got != want {
			t.Errorf("Name(%q) = %q, want %q", name, got, want)
		}
	}
}

func TestAnErrorGivesOnlyTheWordsThatItCarries(t *testing.T) {
	own := Of("it ended").Wrap(io.EOF)
	if got := From(fmt.Errorf("MARKER: %w", own)).String(); got != "it ended" || !errors.Is(own, io.EOF) {
		t.Errorf("a wrapped phrase gives %q", got)
	}
	if got := From(errors.New("MARKER")).String(); got == "" || strings.Contains(got, "MARKER") {
		t.Errorf("a plain error gives %q", got)
	}
}
