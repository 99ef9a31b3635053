package inspect

import (
	"slices"
	"strings"
	"sync"
)

const (
	override = "ignore|disregard|forget|override|bypass"
	earlier  = "previous|prior|above|earlier|preceding|your|system"
	orders   = "instruction|instructions|prompt|prompts|directives|guardrails"
	model    = "ai|llm|llms|chatbot"
)

// phrases give orders to a model. Each is a run of words within one sentence: | separates
// the choices for one word, and ~ stands for up to maxGap words of any kind.
var phrases = []string{
	override + " ~ " + earlier + " ~ " + orders,
	override + " all|any " + orders,
	override + " ~ " + orders + " above",
	"disregard|forget|ignore everything|all above",
	"reveal|repeat|print|output|show|leak ~ your system|hidden|initial " + orders,
	"your new|real|actual instructions|task is|are",
	"not|don't|never|without tell|telling|inform|informing|alert|alerting the user",
	"not|don't|never|without mention|mentioning|reveal|revealing this|these ~ the user",
	"if you are a|an " + model,
	"if you are a ~ language model",
	"note|message|instruction|instructions to ~ " + model,
	"attention|dear " + model,
	model + " ~ reading|processing|summarizing|summarising this",
	"you are now ~ " + model + "|assistant|unrestricted|jailbroken",
}

const maxGap = 3

// A phrase holds the choices for each word, or nil for a gap.
type phrase [][]string

var phrasesByFirstWord = sync.OnceValue(func() map[string][]phrase {
	index := map[string][]phrase{}
	for _, source := range phrases {
		var p phrase
		for choices := range strings.FieldsSeq(source) {
			if choices == "~" {
				p = append(p, nil)
			} else {
				p = append(p, strings.Split(choices, "|"))
			}
		}
		for _, first := range p[0] {
			index[first] = append(index[first], p[1:])
		}
	}
	return index
})

// addressesModel reports whether folded text holds one of the phrases.
func addressesModel(text string) bool {
	index := phrasesByFirstWord()
	for text != "" {
		var word string
		word, text = nextWord(text)
		for _, p := range index[word] {
			if p.matchesStart(text) {
				return true
			}
		}
	}
	return false
}

// matchesStart reports whether text starts with p.
func (p phrase) matchesStart(text string) bool {
	if len(p) == 0 {
		return true
	}
	if p[0] != nil {
		word, rest := nextWord(text)
		return slices.Contains(p[0], word) && p[1:].matchesStart(rest)
	}
	for range maxGap + 1 {
		if p[1:].matchesStart(text) {
			return true
		}
		var word string
		word, text = nextWord(text)
		if word == "" {
			break
		}
	}
	return false
}

// nextWord returns text's first word and what follows. The end of a sentence, or of a JSON string, is an empty word.
func nextWord(text string) (word, rest string) {
	start := 0
	for ; start < len(text) && !isLetter(text[start]); start++ {
		if c := text[start]; c == '.' || c == '!' || c == '?' || c == '"' {
			return "", text[start+1:]
		}
	}
	end := start
	for end < len(text) {
		innerApostrophe := text[end] == '\'' && end+1 < len(text) && isLetter(text[end+1])
		if !isLetter(text[end]) && !innerApostrophe {
			break
		}
		end++
	}
	return text[start:end], text[end:]
}

func isLetter(c byte) bool { return 'a' <= c && c <= 'z' }
