package jq

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/itchyny/gojq"

	"quarantine.example/quarantine/guests/corpustest"
	"quarantine.example/quarantine/guests/internal/guesttest"
)

const identity = `{"query":"."}`

func TestQueries(t *testing.T) {
	guesttest.Check(t, Run, []guesttest.Case{
		{
			Name:  "compact, one a line",
			Input: `{"a": [ {"n": 1}, {}, [], null, true ]}`,
			Args:  `{"query":".a[]"}`,
			Want:  "{\"n\":1}\n{}\n[]\nnull\ntrue",
		},
		{
			Name:  "number spellings",
			Input: `[12345678901234567890123, 1.10, 1E+2, -0, 1e999]`,
			Args:  identity,
			Want:  `[12345678901234567890123,1.10,1E+2,-0,1e999]`,
		},
		{
			Name:  "big arithmetic",
			Input: `9007199254740993`,
			Args:  `{"query":". + 1, . * 10000000000, . == 9007199254740992"}`,
			Want:  "9007199254740994\n90071992547409930000000000\nfalse",
		},
		{Name: "no HTML escaping", Input: `"<a>&\u00e9\"\ud83d\ude00"`, Args: identity, Want: `"<a>&é\"😀"`},
		{
			Name:  "computed values",
			Input: `"/w=="`,
			Args:  `{"query":"[@base64d, nan, 1/3, \"\\u007f\"]"}`,
			Want:  `["\ufffd",null,0.3333333333333333,"\u007f"]`,
		},
		{Name: "raw", Input: `["a\nb", 1, ""]`, Args: `{"query":".[]","raw":"true"}`, Want: "a\nb\n1\n"},
		{Name: "no results", Input: `[]`, Args: `{"query":".[]"}`, Want: ""},
		{Name: "inputs", Input: "1\n2\n3\n", Args: `{"query":"[., inputs] | add"}`, Want: "6"},
		{
			Name:  "arrays share no storage",
			Input: `[[1,2,3,4,5],[6]]`,
			Args:  `{"query":"[.[0] + [7], .[0] + [8], .[1]]"}`,
			Want:  "[[1,2,3,4,5,7],[1,2,3,4,5,8],[6]]",
		},
		{Name: "halt", Input: `1 2`, Args: `{"query":"., halt"}`, Want: "1"},
		{Name: "no environment", Input: `1`, Args: `{"query":"[env, $ENV]"}`, Want: "[{},{}]"},
		{Name: "a key named now", Input: `{"now":1}`, Args: `{"query":".now"}`, Want: "1"},
		{Name: "now as a string and a name", Input: `1`, Args: `{"query":"def now: \"now\"; now"}`, Want: `"now"`},
		{
			Name: "parts", Input: "\uFEFF{\"a\":1}two words1 2", Args: `{"query":".","parts":"10,9,0,3"}`,
			Want: `[{"a":1},"two words","",[1,2]]`,
		},
		{Name: "parts too long", Input: `1`, Args: `{"query":".","parts":"2"}`, WantErr: "do not add up"},
		{Name: "parts too short", Input: `12`, Args: `{"query":".","parts":"1"}`, WantErr: "do not add up"},
		{Name: "parts not sizes", Input: `1`, Args: `{"query":".","parts":"-1"}`, WantErr: "sizes in bytes"},
		{Name: "no clock", Input: `1`, Args: `{"query":"def age: now - .; age"}`, WantErr: "no clock"},
		{Name: "no files", Input: `1`, Args: `{"query":"include \"a\"; ."}`, WantErr: "cannot load module"},
		{Name: "halt_error", Input: `1`, Args: `{"query":"halt_error"}`, WantErr: "the query failed"},
		{
			Name:    "a late failure gives no output",
			Input:   `[{"a":1},2]`,
			Args:    `{"query":".[].a"}`,
			WantErr: "the query failed",
		},
		{Name: "syntax", Input: `1`, Args: `{"query":".a | ["}`, WantErr: "invalid query at byte 6"},
		{Name: "empty query", Input: `1`, Args: `{"query":" "}`, WantErr: "the query is empty"},
		{Name: "no query", Input: `1`, WantErr: `missing argument "query"`},
	})
}

func TestInputs(t *testing.T) {
	cases := []guesttest.Case{
		{
			Name:  "JSON Lines with BOM and CRLF",
			Input: "\uFEFF{\"a\":1}\r\n\r\n{\"a\":2}\r\n",
			Want:  "{\"a\":1}\n{\"a\":2}",
		},
		{Name: "concatenated", Input: `{}[]"a"1`, Want: "{}\n[]\n\"a\"\n1"},
		{
			Name:  "settings file",
			Input: "// note\n{\"a\": [1, /* two */ 2,], \"b\": \"//\",} // end",
			Want:  `{"a":[1,2],"b":"//"}`,
		},
		{Name: "duplicate key in a settings file", Input: "// it's \"\n{\"a\":1,\"a\":02}", Want: `{"a":2}`},
		{Name: "fenced", Input: "```json\r\n[1]\r\n```\r\n", Want: "[1]"},
		{Name: "UTF-16", Input: "\xff\xfe[\x001\x00]\x00", Want: "[1]"},
		{Name: "half a surrogate pair", Input: `"a\ud83d"`, Want: "\"a\uFFFD\""},
		{Name: "duplicate key", Input: `{"a":1,"b":{"a":2},"\u0061":3}`, Want: `{"a":3,"b":{"a":2}}`},
		{Name: "not UTF-8", Input: "[\n\"caf\xe9\"]", Want: "[\"caf\uFFFD\"]"},
		{Name: "empty", Input: " \n", Want: ""},
		{
			Name:  "loose numbers",
			Input: `[007,-01.50,1.,.5,-.5,1.e2,+1,"\" 007",012345678901234567890] 00`,
			Want:  `[7,-1.50,1,0.5,-0.5,1e2,1,"\" 007",12345678901234567890]` + "\n0",
		},
		{
			Name:  "Python's numbers",
			Input: `{"a":NaN,"b":[Infinity,-Infinity]}`,
			Want:  `{"a":null,"b":[1.7976931348623157e+308,-1.7976931348623157e+308]}`,
		},
		{Name: "too deep", Input: strings.Repeat("[", 20000), WantErr: "depth"},
	}
	for _, bad := range []string{
		`[,]`, `[1,,2]`, `{"a"}`, `{"a":}`, `[1}`, `[1`, `{"a":1`, `{"a":`, `"a`, `]`, `1,2`, `{} x`, `{'a':1}`,
		`0x10`, `[1e]`, `[-]`, `[.]`, `+-1`, `-+1`, `True`,
		`2024-10-15`, `truefalse`, `1.5.2`, "/* note", "\"a\nb\"", `"\x"`,
	} {
		cases = append(cases, guesttest.Case{Name: bad, Input: bad, WantErr: "not valid JSON at line 1"})
	}
	for i := range cases {
		cases[i].Args = identity
	}
	guesttest.Check(t, Run, cases)
}

func TestCorpusComesOutAsGojqWritesIt(t *testing.T) {
	for name, data := range corpustest.Read(t, "json/*.json") {
		var value any
		dec := json.NewDecoder(bytes.NewReader(data))
		dec.UseNumber()
		if err := dec.Decode(&value); err != nil {
			t.Fatal(err)
		}
		want, _ := gojq.Marshal(value)
		if got, err := Run(data, []byte(identity)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: got %d bytes and the error %v, want %d other bytes", name, len(got), err, len(want))
		}
	}
}
