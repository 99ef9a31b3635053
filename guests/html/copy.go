package html

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/JohannesKaufmann/dom"
	"golang.org/x/net/html"
)

// maxNesting bounds both the lists and quotations around a text and its marks. The converter copies the text once for
// each, so any more are left out.
const maxNesting = 12

var (
	plainBlocks = setOf(`address article aside caption center dd details dialog div dl dt fieldset figcaption figure
		footer form header hgroup legend li main nav p search section summary`)
	keptBlocks = setOf("h1 h2 h3 h4 h5 h6 hr thead tbody tfoot tr")
	codeBlocks = setOf("pre listing plaintext xmp")
	inlineCode = setOf("code kbd samp tt")
	emphasis   = map[string]string{
		"b": "b", "strong": "b", "dt": "b", "i": "i", "em": "i", "s": "s", "strike": "s", "del": "s",
	}
	punctuation = map[string][2]string{"q": {"“", "”"}, "rt": {"(", ")"}, "button": {" ", " "}, "textarea": {" ", " "}}
	// Markdown has no markup inside a code block, so there these elements become plain text.
	codePunctuation = map[string][2]string{
		"sup": {"^(", ")"}, "sub": {"_(", ")"}, "del": {"[-", "-]"}, "br": {"\n", ""},
	}

	gutterClasses = setOf("gutter line-number linenumber lineno linenos ln lnt rouge-gutter")
	languageClass = regexp.MustCompile(`(?:^|\s)(?:language|lang|highlight-source)-([a-z0-9+#_-]{1,20})(?:\s|$)`)
)

// A copier builds the tree that the converter writes, from the visible parts of a page.
type copier struct {
	base   *url.URL
	hidden int // characters of text left out
	budget int // of elements and attribute bytes; see copyVisible
	sawH1  bool

	lastText *html.Node // the newest text node, whose text is in buffer
	buffer   strings.Builder
}

// A scope is what the elements around a node do to it.
type scope struct {
	marks     []*mark // outermost first
	nesting   int     // lists and quotations
	code      bool
	codeBlock bool
	hidesText bool // text has no size, or is in a select and outside its options
	slots     *slots
}

// A mark is inline markup, such as a link. In HTML it can hold blocks and in Markdown it cannot, so it is put around
// each run of text inside those blocks.
type mark struct {
	tag, before, after string
	node               *html.Node // the newest run
}

// copyVisible returns what a person would see of page, followed by a count of the text that they would not.
func copyVisible(page *html.Node, base *url.URL, size int) (*html.Node, error) {
	// The parser repeats an unclosed formatting element in every later block, so a tree can dwarf its source.
	c := &copier{base: base, budget: 100_000 + 4*size}
	baseElement := dom.FindFirstNode(page, func(n *html.Node) bool { return n.Data == "base" && has(n, "href") })
	if baseElement != nil && len(attribute(baseElement, "href")) <= maxBase {
		c.base = cmp.Or(parseBase(resolve(base, attribute(baseElement, "href"))), base)
	}
	out := &html.Node{Type: html.DocumentNode}
	heading := addElement(out, "h1")
	c.copyChildren(out, page, scope{})
	if c.budget < 0 {
		return nil, errors.New("the page repeats too many unclosed formatting elements to be converted")
	}
	if title := findTitle(page); title != nil && !c.sawH1 {
		c.copyChildren(heading, title, scope{})
	}
	if c.hidden > 0 {
		addVerbatim(addElement(out, "div"), fmt.Sprintf("[Characters of hidden text left out: %d]", c.hidden))
	}
	return out, nil
}

// findTitle looks only in the head and at the top of the body, where nothing can hide a title.
func findTitle(page *html.Node) *html.Node {
	return dom.FindFirstNode(page, func(n *html.Node) bool {
		return n.Type == html.ElementNode && n.Data == "title" && (n.Parent.Data == "head" || n.Parent.Data == "body")
	})
}

func (c *copier) copyChildren(to, n *html.Node, s scope) {
	if root := shadowRoot(n); root != nil {
		c.copyShadow(to, n, root, s)
		return
	}
	for child := range n.ChildNodes() {
		c.copyNode(to, child, s)
	}
}

func (c *copier) copyNode(to, n *html.Node, s scope) {
	c.budget--
	for _, a := range n.Attr {
		c.budget -= len(a.Key) + len(a.Val)
	}
	switch {
	case c.budget < 0: // copyVisible reports it
	case n.Type == html.TextNode && s.hidesText:
		c.hidden += countText(n)
	case n.Type == html.TextNode:
		c.addText(to, n.Data, s)
	case n.Type == html.ElementNode && !isSecondCopyOfFormula(n) && !isGutter(n, s):
		c.copyElement(to, n, s)
	}
}

func (c *copier) copyElement(to, n *html.Node, s scope) {
	style := readStyle(attribute(n, "style"))
	if isHidden(n, style) {
		c.hidden += countText(n)
		if (n.Data == "td" || n.Data == "th") && !style.removed && !has(n, "hidden") && !s.codeBlock {
			addCell(to, n) // it still takes up its column
		}
		return
	}
	if style.size != inheritedSize && n.Data != "html" && n.Data != "body" {
		s.hidesText = style.size == noSize
	}
	s = s.withMark(n.Data).withMark(style.like)

	around := punctuation[n.Data]
	switch {
	case isFormula(n):
		c.copyFormula(to, n, s)
		return
	case notText[n.Data]:
		return
	case n.Data == "slot" && s.slots != nil && s.slots.waiting[attribute(n, "name")] != nil:
		c.fillSlot(to, attribute(n, "name"), s)
		return
	case n.Data == "img":
		c.copyImage(to, n, s)
	case n.Data == "input":
		c.copyInput(to, n)
	case s.codeBlock:
		around = codePunctuation[n.Data]
		midLine := to.LastChild != nil && !strings.HasSuffix(to.LastChild.Data, "\n")
		if midLine && (plainBlocks[n.Data] || n.Data == "tr") {
			around[0] = "\n"
		}
	case n.Data == "a":
		if address := resolve(c.base, attribute(n, "href")); address != "" {
			s = s.with(&mark{tag: linkTag, before: "[", after: "](" + address + ")"})
		}
	case n.Data == "select":
		to = addElement(to, listTag)
		s.hidesText = true
	case n.Data == "optgroup" && has(n, "label"):
		c.addText(addElement(to, itemTag), attribute(n, "label")+":", s)
	case n.Data == "option" && isTag(to, listTag):
		to = addElement(to, itemTag)
		s.hidesText = style.size == noSize
		if has(n, "selected") {
			around[1] = " (selected)"
		}
	case n.Data == "br":
		addElement(to, "br")
	case inlineCode[n.Data]:
		s.code = true
	default:
		to, s = c.openBlock(to, n, s)
	}
	c.addText(to, around[0], s)
	c.copyChildren(to, n, s)
	c.addText(to, around[1], s)
}

// openBlock adds the copy of n if n is a block, and returns where and how to copy n's children.
func (c *copier) openBlock(to, n *html.Node, s scope) (*html.Node, scope) {
	c.sawH1 = c.sawH1 || n.Data == "h1"
	switch n.Data {
	case "ul", "ol", "menu", "dir", "blockquote":
		s.nesting++
		if s.nesting > maxNesting {
			return addElement(to, "div"), s
		}
		if n.Data == "blockquote" {
			return addElement(to, "blockquote"), s
		}
		return addElement(to, listTag, numbering(n)...), s
	case "li":
		return addElement(to, itemTag, "value", attribute(n, "value")), s
	case "table":
		return addElement(to, tableTag, "role", attribute(n, "role")), s
	case "td", "th":
		return addCell(to, n), s
	}
	switch {
	case codeBlocks[n.Data]:
		block := addElement(addElement(to, codeBlockTag), "pre", "class", "language-"+language(n))
		return block, scope{codeBlock: true, hidesText: s.hidesText, slots: s.slots}
	case keptBlocks[n.Data]:
		return addElement(to, n.Data), s
	case to.Data == listTag && isTag(dom.FirstChildElement(n), "li"): // items in a wrapper still belong to the list
		return to, s
	case plainBlocks[n.Data]:
		return addElement(to, "div"), s
	}
	return to, s
}

// numbering returns the attributes for the copy of a list: its first number and the step to the next, if it has them.
func numbering(list *html.Node) []string {
	if list.Data != "ol" {
		return nil
	}
	start, step := 1, "1"
	if has(list, "reversed") {
		start, step = len(dom.AllChildElements(list)), "-1"
	}
	return []string{"start", strconv.Itoa(number(list, "start", start)), "step", step}
}

func language(pre *html.Node) string {
	classes := attribute(pre, "class")
	if code := dom.FindFirstNode(pre, func(n *html.Node) bool { return isTag(n, "code") }); code != nil {
		classes += " " + attribute(code, "class")
	}
	if match := languageClass.FindStringSubmatch(classes); match != nil {
		return match[1]
	}
	return ""
}

// isGutter reports whether n holds only the line numbers that a highlighter puts beside code.
func isGutter(n *html.Node, s scope) bool {
	if !s.codeBlock && n.Data != "td" {
		return false
	}
	named := slices.ContainsFunc(dom.GetClasses(n), func(class string) bool { return gutterClasses[class] })
	return named && (s.codeBlock || containsTag(n, "pre")) && strings.Trim(dom.CollectText(n), "0123456789 \t\n") == ""
}

func (c *copier) copyImage(to, n *html.Node, s scope) {
	alt := strings.TrimSpace(attribute(n, "alt"))
	address := resolve(c.base, attribute(n, "src"))
	switch {
	case !has(n, "alt") && address != "":
		addVerbatim(s.enterMarks(to, address), "![]("+address+")")
	case address == "":
		c.addText(to, alt, s)
	default: // an empty alt declares a decoration, and adds nothing
		c.addText(to, alt, s.with(&mark{tag: markTag, before: "![", after: "](" + address + ")"}))
	}
}

func (c *copier) copyInput(to, n *html.Node) {
	switch {
	case is(n, "type", "hidden") || is(n, "role", "button"): // the second is the switch of a menu
	case !is(n, "type", "checkbox") && !is(n, "type", "radio"):
		c.hidden += countCharacters(attribute(n, "value"))
	case has(n, "checked"):
		addVerbatim(to, "[x] ")
	default:
		addVerbatim(to, "[ ] ")
	}
}

// withMark returns s with the mark that tag stands for, if any.
func (s scope) withMark(tag string) scope {
	if tag == "sup" || tag == "sub" || tag == "ins" {
		return s.with(&mark{tag: markTag, before: "<" + tag + ">", after: "</" + tag + ">"})
	}
	tag = emphasis[tag]
	if tag == "" || slices.ContainsFunc(s.marks, func(m *mark) bool { return m.tag == tag }) {
		return s
	}
	return s.with(&mark{tag: tag})
}

func (s scope) with(m *mark) scope {
	if len(s.marks) < maxNesting && !s.codeBlock {
		s.marks = append(slices.Clip(s.marks), m)
	}
	return s
}

// enterMarks returns the node at the end of block that text belongs in, and opens those of s's marks that are not open.
func (s scope) enterMarks(block *html.Node, text string) *html.Node {
	to := block
	for _, m := range s.marks {
		switch {
		case m.node != nil && m.node == to.LastChild:
		case strings.TrimSpace(text) == "": // white space between blocks must not use up a link
			return to
		case m.node != nil && m.tag == linkTag: // a link over several blocks is written once
			continue
		default:
			m.node = addElement(to, m.tag, "before", m.before, "after", m.after)
		}
		to = m.node
	}
	return to
}

func (c *copier) addText(to *html.Node, text string, s scope) {
	if text == "" {
		return
	}
	to = s.enterMarks(to, text)
	if s.code {
		if to.LastChild == nil || to.LastChild.Type != html.ElementNode || to.LastChild.Data != codeSpanTag {
			addElement(addElement(to, codeSpanTag), "code")
		}
		to = to.LastChild.FirstChild
	}
	// The converter would join neighbouring texts too, but in quadratic time.
	if c.lastText == nil || c.lastText != to.LastChild {
		c.lastText = &html.Node{Type: html.TextNode}
		to.AppendChild(c.lastText)
		c.buffer.Reset()
	}
	c.buffer.WriteString(replaceMarkers(text))
	c.lastText.Data = c.buffer.String()
}

// addElement adds an element to the end of parent. Attributes are given as names and values in turn, and
// empty ones are left out.
func addElement(parent *html.Node, tag string, attributes ...string) *html.Node {
	n := &html.Node{Type: html.ElementNode, Data: tag}
	for pair := range slices.Chunk(attributes, 2) {
		if pair[1] != "" {
			n.Attr = append(n.Attr, html.Attribute{Key: pair[0], Val: pair[1]})
		}
	}
	parent.AppendChild(n)
	return n
}

// addVerbatim adds text that is Markdown already.
func addVerbatim(parent *html.Node, text string) {
	addElement(parent, verbatimTag).AppendChild(&html.Node{Type: html.TextNode, Data: replaceMarkers(text)})
}
