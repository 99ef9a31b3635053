package jsonrpc

import (
	"strings"
	"testing"

	"quarantine.example/quarantine/clearance/rawjson"
)

func TestSalvage(t *testing.T) {
	for data, want := range map[string]string{
		`{"id":12,"result":{"a`:                               "12",
		`{"id":12`:                                            "",
		`{ "id" : "a\"b" , nonsense`:                          `"a\"b"`,
		`{"result":{"id":1,"x":[{"id":2}]},"id":3}`:           "3",
		`{"result":"\"id\":1,\\","id":9007199254740993}`:      "9007199254740993",
		"{\"result\":\"\xff\",\"id\":4}":                      "4",
		`{"result":{"t":"a"b"},"jsonrpc":"2.0","id":5}`:       "5",
		`{"result":{"t":1}},"jsonrpc":"2.0","id":5}`:          "5",
		`starting...{"id":6,"result":{}}`:                     "6",
		`{"result":{"jsonrpc":"2.0","id":1}}`:                 "",
		`{"result":"\"jsonrpc\":\"2.0\",\"id\":1}`:            "",
		`{"id":null,"error":{}}`:                              "",
		`{"id":{"id":1},`:                                     "",
		`{"id":"` + strings.Repeat("x", 2*maxID) + `","a":1}`: "",
		"a log line": "",
		"":           "",
	} {
		if got, _ := Salvage([]byte(data)); got != want {
			t.Errorf("Salvage(%.60q) = %q, want %q", data, got, want)
		}
	}
}

func TestEverySpellingOfAnIDHasOneKey(t *testing.T) {
	groups := [][]string{
		{"1", "1.0", "1e0", "10E-1"},
		{`"1"`, `"\u0031"`},
		{"9007199254740992"},
		{"9007199254740993"},
		{"9007199254740993.0"},
		{"", "null", "true", "{}", "[1]"},
	}
	seen := map[string]bool{}
	for _, spellings := range groups {
		key := Key(spellings[0])
		if seen[key] {
			t.Errorf("%s has the key of another id", spellings[0])
		}
		seen[key] = true
		for _, id := range spellings {
			if Key(id) != key {
				t.Errorf("%s and %s have different keys", spellings[0], id)
			}
		}
	}
}

func TestLenientAndStrictReadingAgree(t *testing.T) {
	for message, want := range map[string]Kind{
		`{"id":1,"method":"ping"}`:             Request,
		`{"\u0069d":"a","method":"ping"}`:      Request,
		`{"method":"notifications/cancelled"}`: Notification,
		`{"id":1,"result":{}}`:                 Response,
		`{"id":null,"error":{}}`:               Response,
		`{"method":"tools/call"}`:              Invalid,
		`{"id":null,"method":"tools/call"}`:    Invalid,
		`{"ID":1,"method":"tools/call"}`:       Invalid,
		`{"id":1}`:                             Invalid,
		`[{"id":1,"method":"ping"}]`:           Invalid,
	} {
		root, err := rawjson.Parse([]byte(message))
		lenient, strict := Read([]byte(message)), Of(root)
		if err != nil || lenient.Kind() != want || strict.Kind() != want || lenient.ID.Raw != strict.ID.Raw {
			t.Errorf("%s: got %d and %d, want %d; %v", message, lenient.Kind(), strict.Kind(), want, err)
		}
	}
}
