package arguments

import (
	"fmt"
	"testing"

	"quarantine.example/quarantine/guests/internal/guesttest"
)

func TestParse(t *testing.T) {
	echo := func(_, args []byte) ([]byte, error) {
		query, raw, skip := "", true, 7
		err := Parse(args, String("query", &query).Required(), Bool("raw", &raw), Count("skip", &skip))
		return fmt.Appendf(nil, "%s %v %d", query, raw, skip), err
	}
	const accepted = "; accepted: query (required), raw, skip"
	guesttest.Check(t, echo, []guesttest.Case{
		{Name: "typed", Args: `{"query":"a\nb","raw":false,"skip":2}`, Want: "a\nb false 2"},
		{Name: "as strings", Args: `{"query":"","raw":"false","skip":"2"}`, Want: " false 2"},
		{Name: "null keeps the default", Args: `{"query":"q","raw":null}`, Want: "q true 7"},
		{Name: "empty", WantErr: `missing argument "query"` + accepted},
		{Name: "null is missing", Args: `{"query":null}`, WantErr: `missing argument "query"`},
		{Name: "unknown", Args: `{"Query":"."}`, WantErr: `unknown argument "Query"` + accepted},
		{Name: "not a string", Args: `{"query":["."]}`, WantErr: `"query" must be a string`},
		{Name: "not a boolean", Args: `{"query":".","raw":"maybe"}`, WantErr: `"raw" must be true or false`},
		{Name: "negative", Args: `{"query":".","skip":-1}`, WantErr: `"skip" must be a whole number`},
		{Name: "fraction", Args: `{"query":".","skip":1.5}`, WantErr: `"skip" must be a whole number`},
		{Name: "twice", Args: `{"query":".","query":".a"}`, WantErr: "each name once"},
		{Name: "array", Args: `["."]`, WantErr: "one JSON object"},
		{Name: "cut short", Args: `{"query":"."`, WantErr: "one JSON object"},
		{Name: "two objects", Args: `{"query":"."}{}`, WantErr: "one JSON object"},
	})
}
