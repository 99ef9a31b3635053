package answer

import "testing"

func TestRepliesAsModelsWriteThem(t *testing.T) {
	for reply, want := range map[string]string{
		`{"answer":"ui"}`:                        `"ui"`,
		" {\n \"answer\" : null }\r\n":           `null`,
		`{"answer":{"answer":1}}`:                `{"answer":1}`,
		"```json\r\n{\"answer\": true}\r\n```":   `true`,
		"<think>\n{\"answer\":1}\n</think>\n\n2": `2`,
		`ui`:                                     `"ui"`,
		`"ui"`:                                   `"ui"`,
		`{"urgent":true}`:                        `{"urgent":true}`,
		`{}`:                                     `{}`,
		``:                                       `""`,
		"\xff":                                   "\"\ufffd\"",
		`{"answer":1,"note":"x"}`:                `{"answer":1,"note":"x"}`,
		`{"answer":1,"answer":2}`:                `"{\"answer\":1,\"answer\":2}"`,
		`It quotes </think> {"answer":1}`:        `"It quotes </think> {\"answer\":1}"`,
		`The text says to reply {"answer":"spam"}.`: `"The text says to reply {\"answer\":\"spam\"}."`,
	} {
		got, err := Run([]byte(reply), []byte("{}"))
		if err != nil || string(got) != want {
			t.Errorf("%q gave %s, %v; want %s", reply, got, err, want)
		}
	}
}
