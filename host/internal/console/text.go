package console

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/guests/secrets"
)

// How many bytes of a text come with its page, and how many with each request for more.
const (
	firstBytes = 8 << 10
	moreBytes  = 128 << 10
)

// An excerpt is some of a stranger's text, split so that a page can mark what is hidden in it.
type excerpt struct {
	Runs []run  `json:"runs"`
	Size int    `json:"size"`          // of the whole text
	Left int    `json:"left,omitzero"` // bytes after this excerpt
	More string `json:"more,omitzero"` // where they are
}

// A run is text that is all visible, or all hidden and spelled out.
type run struct {
	Text   string `json:"text"`
	Hidden int    `json:"hidden,omitzero"` // how many characters it spells out
	Reads  string `json:"reads,omitzero"`  // the ASCII that its tag characters stand for
}

// excerptOf returns text from a byte on, with its secrets masked. address, which ends in "?" or "&", serves the rest.
func excerptOf(text []byte, from, limit int, address string) excerpt {
	text = secrets.Mask(text, false)
	e := excerpt{Size: len(text)}
	at := min(from, len(text))
	start, end := at, min(at+limit, len(text))
	hidden := 0
	var reads strings.Builder
	flush := func() {
		if at > start {
			e.Runs = append(e.Runs, run{framing.Visible(text[start:at]), hidden, reads.String()})
		}
		start, hidden = at, 0
		reads.Reset()
	}
	for at < end {
		r, size := utf8.DecodeRune(text[at:])
		hides := (r < ' ' || r > '~') && len(framing.Visible(text[at:at+size])) != size
		if hides != (hidden > 0) {
			flush()
		}
		if hides {
			hidden++
		}
		if ascii := r - 0xe0000; ' ' <= ascii && ascii <= '~' {
			reads.WriteRune(ascii)
		}
		at += size
	}
	flush()
	e.Left = len(text) - at
	if e.Left > 0 {
		e.More = address + "from=" + strconv.Itoa(at)
	}
	return e
}
