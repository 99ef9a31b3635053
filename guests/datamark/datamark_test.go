package datamark

import (
	"testing"

	"quarantine.example/quarantine/guests/internal/guesttest"
)

func TestRun(t *testing.T) {
	guesttest.Check(t, Run, []guesttest.Case{
		{Name: "default", Input: "one two \t three", Want: "one^two^three"},
		{Name: "layout stays", Input: "  a b \r\n\r\n\tc d\n", Want: "  a^b \r\n\r\n\tc^d\n"},
		{Name: "other spaces", Input: "é\u00a0ü\u3000語\u2028x", Want: "é^ü^語^x"},
		{Name: "other bytes stay", Input: "\xff \x00", Want: "\xff^\x00"},
		{Name: "empty", Input: "", Want: ""},
		{Name: "marker", Input: "a b", Args: `{"marker":"·7·"}`, Want: "a·7·b"},
		{Name: "empty marker", Args: `{"marker":""}`, WantErr: "1 to 8 visible"},
		{Name: "long marker", Args: `{"marker":"123456789"}`, WantErr: "1 to 8 visible"},
		{Name: "marker that ends an attribute", Args: `{"marker":"\">"}`, WantErr: "1 to 8 visible"},
		{Name: "invisible marker", Args: `{"marker":"\u200b"}`, WantErr: "1 to 8 visible"},
		{Name: "unknown argument", Args: `{"mark":"^"}`, WantErr: "accepted: marker"},
	})
}
