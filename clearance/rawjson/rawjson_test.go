package rawjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func parse(t *testing.T, text string) Value {
	t.Helper()
	v, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return v
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

var verdicts = map[string]error{
	` {"a" : [1, -0.0e+1, true, null, "\ud83d\ude00"], "A": {}} ` + "\r\n": nil,
	`"\ud83d"`:                             nil,
	`1e999`:                                nil,
	nested(MaxDepth):                       nil,
	nested(MaxDepth + 1):                   ErrDepth,
	`{"secret":1,"secret":2}`:              ErrDuplicate,
	`[{"a":{"secret":1,"s\u0065cret":2}}]`: ErrDuplicate,
	"\"secret\xff\"":                       ErrEncoding,
	"\"\xed\xa0\x80\"":                     ErrEncoding,
	``:                                     ErrSyntax,
	`secret`:                               ErrSyntax,
	`{"secret":1,}`:                        ErrSyntax,
	`{"secret"}`:                           ErrSyntax,
	`["secret"`:                            ErrSyntax,
	`{} "secret"`:                          ErrSyntax,
	"\"secret\n\"":                         ErrSyntax,
	`"\secret"`:                            ErrSyntax,
	`01`:                                   ErrSyntax,
	`NaN`:                                  ErrSyntax,
	"\ufeff{}":                             ErrSyntax,
}

func TestParseIsStrictAndQuotesNothing(t *testing.T) {
	for text, want := range verdicts {
		v, err := Parse([]byte(text))
		if !errors.Is(err, want) || v.Exists() != (want == nil) ||
			err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%.60q: want %v, got %v", text, want, err)
		}
	}
}

func TestValuesKeepTheirSpelling(t *testing.T) {
	const text = ` { "n" : 9007199254740993, "N": 1.50, "\u0074": "a\ud83d\n", "list": [ [], {"k":"v"}, false ] }`
	v := parse(t, text)
	for name, want := range map[string]string{
		"n": "9007199254740993", "N": "1.50", "t": "a\ufffd\n", "list": `[ [], {"k":"v"}, false ]`, "T": "", "k": "",
	} {
		if got := v.Get(name); string(got.Content()) != want ||
			!strings.HasPrefix(text[got.Offset():], string(got.Raw())) {
			t.Errorf("%s: got %q at %d", name, got.Content(), got.Offset())
		}
	}
	var kinds []Kind
	for element := range v.Get("list").Elements() {
		kinds = append(kinds, element.Kind())
	}
	if !slices.Equal(kinds, []Kind{Array, Object, Bool}) || v.Len() != 4 || len(slices.Collect(v.Strings())) != 7 {
		t.Errorf("got %q, of %d members", kinds, v.Len())
	}
	if none := v.Get("n").
		Get("x").
		Get("y"); none.Exists() || none.Kind() != Absent || none.Len() != 0 || none.Raw() != nil ||
		none.True() {
		t.Error("an absent value is something")
	}
	if _ = append(v.Get("n").Raw(), '!'); string(v.Raw()) != text[1:] {
		t.Error("appending to a value changed the document")
	}
}

func TestEqual(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{`{"a":1,"b":["x"]}`, `{ "b": ["\u0078"], "\u0061": 1 }`, true},
		{`{"a":1,"b":2}`, `{"b":1,"a":2}`, false},
		{`{"a":null}`, `{"b":null}`, false},
		{`{"a":1}`, `{"a":1,"b":1}`, false},
		{`{"a":1}`, `{"A":1}`, false},
		{`[1,2]`, `[2,1]`, false},
		{`9007199254740993`, `9007199254740992`, false},
		{`true`, `false`, false},
		{`"1"`, `1`, false},
	} {
		if a, b := parse(t, c.a), parse(t, c.b); Equal(a, b) != c.want || Equal(b, a) != c.want {
			t.Errorf("%s and %s: want %v", c.a, c.b, c.want)
		}
	}
}

func TestWritersChangeOnlyWhatTheyAreAskedTo(t *testing.T) {
	v := parse(t, `[0, { "\u0061": 1.0, "b" : [ 9007199254740993 ], "c": 3 }]`)
	object := slices.Collect(v.Elements())[1]
	for want, got := range map[string][]byte{
		`{ "\u0061": "x", "b" : [ 9007199254740993 ], "c": [] }`: Splice(object, Edit{object.Get("a"), []byte(`"x"`)},
			Edit{object.Get("c"), []byte("[]")}),
		`{"b":[ 9007199254740993 ],"c":4,"\"":5}`: With(object, Member{"a", nil}, Member{"c", []byte("4")}, Member{
			`"`, []byte("5"),
		}),
		`{}`:                                   With(Value{}, Member{"a", nil}),
		`{"a":1,"b":[9007199254740993],"c":3}`: Canonical(object.Raw()),
		`"<\"\n` + "\ufffd":                    AppendEscaped([]byte(`"`), "<\"\n\xff"),
	} {
		if string(got) != want {
			t.Errorf("want %s, got %s", want, got)
		}
	}
}

// rebuild writes v anew from what its methods say.
func rebuild(dst []byte, v Value) []byte {
	switch v.Kind() {
	case Object:
		dst = append(dst, '{')
		for name, member := range v.Members() {
			dst = rebuild(AppendName(dst, name.Text()), member)
		}
		return append(dst, '}')
	case Array:
		dst = append(dst, '[')
		for element := range v.Elements() {
			dst = rebuild(AppendComma(dst), element)
		}
		return append(dst, ']')
	case String:
		return AppendString(dst, v.Text())
	}
	return append(dst, v.Raw()...)
}

// FuzzParse holds the parser to the standard library's reading.
func FuzzParse(f *testing.F) {
	for text := range verdicts {
		f.Add([]byte(text))
	}
	decode := func(data []byte) (v any) {
		in := json.NewDecoder(bytes.NewReader(data))
		in.UseNumber()
		if err := in.Decode(&v); err != nil {
			return err
		}
		return v
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := Parse(data)
		if errors.Is(err, ErrDuplicate) || errors.Is(err, ErrDepth) {
			return
		}
		if (err == nil) != (json.Valid(data) && utf8.Valid(data)) {
			t.Fatalf("got %v", err)
		}
		if err != nil {
			return
		}
		again := rebuild(nil, v)
		if !reflect.DeepEqual(decode(data), decode(again)) || !Equal(v, parse(t, string(again))) {
			t.Fatalf("it was read as %s", again)
		}
		if once := Canonical(data); !json.Valid(once) {
			t.Fatalf("its canonical form is %s", once)
		}
	})
}
