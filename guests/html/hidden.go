package html

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/JohannesKaufmann/dom"
	"golang.org/x/net/html"
)

var (
	// notText holds the elements whose content is not meant to be read, and so is not counted as hidden.
	notText = setOf("script style title rp annotation annotation-xml")
	// neverDrawn holds those whose content a browser does not draw, or draws only as a fallback. SVG is left out too.
	neverDrawn = setOf(`applet audio canvas datalist iframe meter noembed noframes noscript object progress svg
		template video`)
	// unparsed holds those whose markup the parser leaves as one text.
	unparsed = setOf("iframe noembed noframes noscript")
	// shadowHosts holds those that can have a shadow root, besides custom elements.
	shadowHosts = setOf("article aside blockquote body div footer h1 h2 h3 h4 h5 h6 header main nav p section span")

	unparsedMarkup = regexp.MustCompile(`(?is)<style.*?(</style>|$)|<[^>]*>?`)
)

// isHidden reports whether a person would see nothing of the element n, whose inline style is s.
func isHidden(n *html.Node, s style) bool {
	switch {
	case n.Namespace == "" && isTag(n, "html", "body"): // pages hide these until a script has run
		return false
	case s.hides || neverDrawn[n.Data] || has(n, "hidden") || has(n, "popover"):
		return true
	case n.Data == "dialog" && !has(n, "open"):
		return true
	case n.Data == "img" && (number(n, "width", 2) <= 1 || number(n, "height", 2) <= 1):
		return true
	}
	// Wikipedia's picture of a formula is aria-hidden only because screen readers get a second copy.
	return is(n, "aria-hidden", "true") && !isWikipediaFormula(n)
}

// countText counts the characters of text in n, other than white space.
func countText(n *html.Node) int {
	switch {
	case n.Type == html.TextNode && unparsed[n.Parent.Data]:
		return countCharacters(unparsedMarkup.ReplaceAllString(n.Data, ""))
	case n.Type == html.TextNode:
		return countCharacters(n.Data)
	case notText[n.Data] && !isTeXScript(n):
		return 0
	}
	count := 0
	for child := range n.ChildNodes() {
		count += countText(child)
	}
	return count
}

func countCharacters(text string) int {
	count := 0
	for word := range strings.FieldsSeq(text) {
		count += utf8.RuneCountInString(word)
	}
	return count
}

// shadowRoot returns the template that a browser draws in place of n's children, or nil.
func shadowRoot(n *html.Node) *html.Node {
	if n.Namespace != "" || !shadowHosts[n.Data] && !strings.Contains(n.Data, "-") {
		return nil
	}
	for child := range n.ChildNodes() {
		if child.Data == "template" && (is(child, "shadowrootmode", "open") || is(child, "shadowrootmode", "closed")) {
			return child
		}
	}
	return nil
}

// slots holds the children of a shadow root's host that no slot has taken yet, by the name of the slot they ask for.
type slots struct {
	waiting map[string][]*html.Node
	outer   *slots // those in effect around the host
}

// copyShadow copies host's shadow root. Children of host that end up in no visible slot are hidden.
func (c *copier) copyShadow(to, host, root *html.Node, s scope) {
	s.slots = &slots{waiting: map[string][]*html.Node{}, outer: s.slots}
	for child := range host.ChildNodes() {
		if child != root && child.Type != html.CommentNode {
			name := attribute(child, "slot")
			s.slots.waiting[name] = append(s.slots.waiting[name], child)
		}
	}
	c.copyChildren(to, root, s)
	for _, children := range s.slots.waiting {
		for _, child := range children {
			c.hidden += countText(child)
		}
	}
}

func (c *copier) fillSlot(to *html.Node, name string, s scope) {
	children := s.slots.waiting[name]
	delete(s.slots.waiting, name)
	s.slots = s.slots.outer
	for _, child := range children {
		c.copyNode(to, child, s)
	}
}

func setOf(names string) map[string]bool {
	set := map[string]bool{}
	for name := range strings.FieldsSeq(names) {
		set[name] = true
	}
	return set
}

func attribute(n *html.Node, name string) string { return dom.GetAttributeOr(n, name, "") }

func has(n *html.Node, name string) bool {
	return slices.ContainsFunc(n.Attr, func(a html.Attribute) bool { return a.Key == name })
}

func is(n *html.Node, name, keyword string) bool {
	return strings.EqualFold(strings.TrimSpace(attribute(n, name)), keyword)
}

// number reads an attribute that is a whole number, or a number of pixels.
func number(n *html.Node, name string, otherwise int) int {
	value, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(attribute(n, name)), "px"), 10, 32)
	if err != nil {
		return otherwise
	}
	return int(value)
}
