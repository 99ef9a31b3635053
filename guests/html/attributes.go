package html

import (
	"bytes"
	"strconv"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// attributes are those of a start tag that change the output.
type attributes struct {
	href, src, alt, class, kind, role []byte
	start, colspan, rowspan           []byte

	hasAlt, open, checked        bool
	hidden, ariaHidden, zeroSize bool
	size                         fontSize
}

func (a *attributes) read(z *html.Tokenizer, more bool) {
	*a = attributes{}
	for more {
		var name, value []byte
		name, value, more = z.TagAttr()
		switch string(name) {
		case "href":
			a.href = value
		case "src":
			a.src = value
		case "alt":
			a.alt, a.hasAlt = value, true
		case "class":
			a.class = value
		case "type":
			a.kind = value
		case "role":
			a.role = value
		case "start":
			a.start = value
		case "colspan":
			a.colspan = value
		case "rowspan":
			a.rowspan = value
		case "open":
			a.open = true
		case "checked":
			a.checked = true
		case "hidden", "popover":
			a.hidden = true
		case "aria-hidden":
			a.ariaHidden = is(value, "true")
		case "width", "height":
			a.zeroSize = a.zeroSize || number(value, 2) <= 1
		case "style":
			hides, size := readStyle(string(value))
			a.hidden, a.size = a.hidden || hides, size
		}
	}
}

// hide reports whether these attributes hide an element named name.
func (a *attributes) hide(name atom.Atom) bool {
	switch name {
	case atom.Dialog:
		return a.hidden || a.ariaHidden || !a.open
	case atom.Img:
		return a.hidden || a.zeroSize || a.ariaHidden && !a.formula()
	}
	return a.hidden || a.ariaHidden
}

// formula reports whether an image is MediaWiki's picture of a formula. It is
// aria-hidden and its twin in MathML is display:none, so both would be lost.
func (a *attributes) formula() bool {
	return bytes.Contains(a.class, []byte("mwe-math-fallback-image"))
}

// language returns the language that a code block's class names.
func (a *attributes) language() string {
	for class := range bytes.FieldsSeq(a.class) {
		for _, prefix := range []string{"language-", "lang-", "highlight-source-"} {
			name, ok := bytes.CutPrefix(class, []byte(prefix))
			if ok && len(name) <= 20 && len(bytes.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789+#-_")) == 0 {
				return string(name)
			}
		}
	}
	return ""
}

func is(value []byte, keyword string) bool {
	return bytes.EqualFold(bytes.TrimSpace(value), []byte(keyword))
}

// number reads a count of up to nine digits, the most that a Markdown list allows.
func number(value []byte, otherwise int) int {
	if len(value) == 0 {
		return otherwise
	}
	n, err := strconv.Atoi(string(bytes.TrimSuffix(bytes.TrimSpace(value), []byte("px"))))
	if err != nil || n < 0 || n > 999_999_999 {
		return otherwise
	}
	return n
}
