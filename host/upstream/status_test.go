package upstream

import (
	"strings"
	"testing"
)

func TestAStatusSaysWhetherToTryAgain(t *testing.T) {
	for status, want := range map[int]bool{
		408: true, 429: true, 500: true, 503: true, 504: true, 301: false, 400: false, 403: false, 404: false,
	} {
		if got := statusError(status).Error(); strings.Contains(got, "try again") != want {
			t.Errorf("%d gave %q", status, got)
		}
	}
}
