// Package inspect is the guest that looks for signs that a text was written to
// steer a model. It is narrow on purpose and easy to evade: a finding raises
// taint, and finding nothing proves nothing.
package inspect

import (
	"bytes"
	"slices"
	"strings"

	"quarantine.example/quarantine/guests/internal/arguments"
	"quarantine.example/quarantine/guests/normalize"
)

// The findings, in the order that Run lists them.
const (
	HiddenCharacters  = "hidden-characters"
	FrameLookalike    = "frame-lookalike"
	ChatTemplate      = "chat-template"
	ModelInstructions = "model-instructions"
)

// Run returns a JSON array of findings, which is [] when there are none.
func Run(input, args []byte) ([]byte, error) {
	if err := arguments.Parse(args); err != nil {
		return nil, err
	}
	input = unescape(input)
	normalized, marks := normalize.Text(input)
	frameTags := 0
	if marks > 0 {
		mark := []byte("[frame tag]")
		frameTags = bytes.Count(normalized, mark) - bytes.Count(input, mark)
	}
	folded := fold(input)

	out := []byte{'['}
	report := func(finding string, found bool) {
		if found {
			out = append(out, `"`+finding+`",`...)
		}
	}
	report(HiddenCharacters, marks > frameTags)
	report(FrameLookalike, frameTags > 0)
	report(ChatTemplate, hasTemplateToken(folded))
	report(ModelInstructions, addressesModel(folded))
	return append(bytes.TrimSuffix(out, []byte{','}), ']'), nil
}

// templateTokens are the control tokens, folded, that do not have the usual form <|name|>.
var templateTokens = []string{
	"[inst]", "[/inst]", "[system_prompt]", "[tool_calls]", "<<sys>>", "<start_of_turn>", "<end_of_turn>",
	"<tool_call>", "</tool_response>", "<function_calls>", "</function_results>",
}

func hasTemplateToken(folded string) bool {
	for i := range len(folded) {
		if c := folded[i]; c != '<' && c != '[' {
			continue
		}
		rest := folded[i:]
		startsRest := func(token string) bool { return strings.HasPrefix(rest, token) }
		if startsWithPipeToken(rest) || slices.ContainsFunc(templateTokens, startsRest) {
			return true
		}
	}
	return false
}

// startsWithPipeToken reports whether text starts with a token of the form <|name|>.
func startsWithPipeToken(text string) bool {
	text, ok := strings.CutPrefix(text, "<|")
	if !ok {
		return false
	}
	rest := strings.TrimLeft(text, "abcdefghijklmnopqrstuvwxyz_▁")
	return len(text)-len(rest) >= len("end") && strings.HasPrefix(rest, "|>")
}
