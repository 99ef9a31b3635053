// Package answer is the guest that takes the value out of a model's reply.
package answer

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/guests/internal/arguments"
)

// Run returns the JSON value that a model answered with. It is asked for {"answer": VALUE}. One that is not held
// to a schema may think aloud first, use a code fence, or give the bare value. Any other text becomes a string.
func Run(input, args []byte) ([]byte, error) {
	if err := arguments.Parse(args); err != nil {
		return nil, err
	}
	reply := unfence(afterThinking(bytes.TrimSpace(input)))
	if !jsontext.Value(reply).IsValid() {
		quoted, _ := jsontext.AppendQuote(nil, reply) // what is not UTF-8 is replaced
		return quoted, nil
	}
	return unwrap(reply), nil
}

func afterThinking(reply []byte) []byte {
	_, rest, ended := bytes.Cut(reply, []byte("</think>"))
	if !ended || !bytes.HasPrefix(reply, []byte("<think>")) {
		return reply
	}
	return bytes.TrimSpace(rest)
}

func unfence(reply []byte) []byte {
	fence := []byte("```")
	opening, rest, _ := bytes.Cut(reply, []byte("\n"))
	inside, closed := bytes.CutSuffix(rest, fence)
	if !closed || !bytes.HasPrefix(opening, fence) {
		return reply
	}
	return bytes.TrimSpace(inside)
}

// unwrap returns the member "answer" of an object that has no other, and any other valid JSON as it is.
func unwrap(value []byte) []byte {
	if value[0] != '{' {
		return value
	}
	d := jsontext.NewDecoder(bytes.NewBuffer(value))
	_, _ = d.ReadToken() // it is valid, so none of these fails
	if name, _ := d.ReadToken(); name.String() != "answer" {
		return value
	}
	member, _ := d.ReadValue()
	member = member.Clone()
	if d.PeekKind() != '}' {
		return value
	}
	return member
}
