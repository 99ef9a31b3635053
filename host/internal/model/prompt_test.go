package model

import (
	"strings"
	"testing"
)

func TestTheQuestionFollowsTheData(t *testing.T) {
	for schema, choices := range map[string]string{
		`{"enum":["api","good first issue"]}`:             "api, good first issue",
		`{"enum":["a, b","c"]}`:                           "",
		`{"enum":["true","false"]}`:                       "",
		`{"enum":["1","2"]}`:                              "",
		`{"enum":["api",2]}`:                              "",
		`{"enum":["a","b"],"description":"a is the API"}`: "",
		`{"type":"boolean"}`:                              "",
	} {
		want := "Which? The answer must fit this JSON Schema: " + schema
		if choices != "" {
			want = "Which? Choose one of: " + choices + "."
		}
		q := Question{Text: "Which?", Schema: []byte(schema)}
		if got := string(q.message([]byte("the text"))); got != "the text\n\n"+want {
			t.Errorf("with %s the message is %q", schema, got)
		}
		// Answers are kept under the instructions, so these must tell one question from another.
		if got := string(q.Instructions()); !strings.HasSuffix(got, want) {
			t.Errorf("with %s the instructions are %q", schema, got)
		}
	}
}
