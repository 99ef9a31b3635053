package html

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"

	"github.com/JohannesKaufmann/dom"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/marker"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/strikethrough"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"
)

// The copier adds these tags where the converter alone would lose or change something. A page cannot add them.
const (
	verbatimTag  = "verbatim"
	markTag      = "mark"
	linkTag      = "link-mark"
	codeSpanTag  = "code-span"
	codeBlockTag = "code-block"
	listTag      = "list"
	itemTag      = "item"
	tableTag     = "page-table"
)

// The converter puts these in its output for its own use.
const (
	escapeMarker   = string(marker.MarkerEscaping)
	codeLineMarker = string(marker.MarkerCodeBlockNewline)
)

var markdown = newConverter()

func newConverter() *converter.Converter {
	c := converter.NewConverter(converter.WithPlugins(
		base.NewBasePlugin(),
		commonmark.NewCommonmarkPlugin(commonmark.WithHorizontalRule("---"), commonmark.WithListEndComment(false)),
		strikethrough.NewStrikethroughPlugin(),
		table.NewTablePlugin(table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal)),
	))
	for _, tag := range []string{codeBlockTag, listTag, itemTag, tableTag, "tr", "td", "th"} {
		c.Register.TagType(tag, converter.TagTypeBlock, converter.PriorityStandard)
	}
	c.Register.Renderer(render, converter.PriorityEarly)
	c.Register.TextTransformer(escapeEntities, converter.PriorityEarly)
	c.Register.TextTransformer(simplifyEscapes, converter.PriorityLate)
	return c
}

func render(ctx converter.Context, w converter.Writer, n *html.Node) converter.RenderStatus {
	var out string
	switch n.Data {
	case verbatimTag:
		out = dom.CollectText(n)
	case markTag, linkTag:
		content := renderChildren(ctx, n)
		out = replaceTrimmed(content, attribute(n, "before")+strings.TrimSpace(content)+attribute(n, "after"))
	case codeSpanTag: // the converter drops the spaces at a span's ends, which joins it to the next word
		out = replaceTrimmed(dom.CollectText(n), renderChildren(ctx, n))
	case codeBlockTag:
		out = renderCodeBlock(ctx, n)
	case listTag:
		out = renderList(ctx, n)
	case tableTag:
		out = renderTable(ctx, n)
	default:
		return converter.RenderTryNext
	}
	_, _ = w.WriteString(out) // it is a bytes.Buffer
	return converter.RenderSuccess
}

func renderChildren(ctx converter.Context, n *html.Node) string {
	var out bytes.Buffer
	ctx.RenderChildNodes(ctx, &out, n)
	return out.String()
}

// replaceTrimmed returns replacement with a space at each end where text has white space. Blank text stays blank.
func replaceTrimmed(text, replacement string) string {
	trimmed := strings.TrimSpace(text)
	if trimmed == "" {
		return strings.Repeat(" ", min(len(text), 1))
	}
	if !strings.HasPrefix(text, trimmed) {
		replacement = " " + replacement
	}
	if !strings.HasSuffix(text, trimmed) {
		replacement += " "
	}
	return replacement
}

// renderCodeBlock makes the line ends of quoted code real ones, since the converter puts ">" only after those.
func renderCodeBlock(ctx converter.Context, n *html.Node) string {
	if strings.TrimSpace(dom.CollectText(n)) == "" {
		return ""
	}
	for outer := range n.Ancestors() {
		if outer.Data == "blockquote" {
			return strings.ReplaceAll(renderChildren(ctx, n), codeLineMarker, "\n")
		}
	}
	return renderChildren(ctx, n)
}

// renderList numbers items as a browser does. The converter would renumber them around a value or an empty item.
func renderList(ctx converter.Context, list *html.Node) string {
	var out strings.Builder
	if list.Parent.Data != itemTag {
		out.WriteString("\n")
	}
	next, step := number(list, "start", 1), number(list, "step", 0)
	for child := range list.ChildNodes() {
		var content bytes.Buffer
		ctx.RenderNodes(ctx, &content, child)
		bullet := "  " // what is not an item belongs to the one before
		if child.Type == html.ElementNode && child.Data == itemTag {
			bullet = "- "
			if step != 0 {
				next = number(child, "value", next)
				bullet = strconv.Itoa(next) + ". "
				next += step
			}
		}
		indent := strings.Repeat(" ", len(bullet))
		for line := range strings.SplitSeq(string(ctx.UnEscapeContent(bytes.TrimSpace(content.Bytes()))), "\n") {
			if line != "" {
				out.WriteString("\n" + bullet + strings.ReplaceAll(line, codeLineMarker, codeLineMarker+indent))
				bullet = indent
			} else if bullet == indent {
				out.WriteString("\n")
			}
		}
	}
	return out.String() + "\n\n"
}

// replaceMarkers keeps a page's own text from being taken for the converter's markers.
func replaceMarkers(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, escapeMarker, "␇"), codeLineMarker, "\uFFFD")
}

var (
	entity          = regexp.MustCompile(`&(#?\w+;)`)
	innerUnderscore = regexp.MustCompile(`([[:alnum:]])` + escapeMarker + `_`)
	// The converter writes "a &lt; b", and searches the rest of the line at each "[", which takes quadratic time.
	escapeSimplifier = strings.NewReplacer("&lt; ", "< ", "&lt;", `\<`, "&gt;", escapeMarker+">",
		escapeMarker+"[", `\[`, escapeMarker+"]", `\]`)
)

// escapeEntities keeps text that spells an entity from being read as one.
func escapeEntities(_ converter.Context, text string) string {
	if !strings.Contains(text, "&") {
		return text
	}
	return entity.ReplaceAllString(text, "&amp;$1")
}

// simplifyEscapes keeps comparisons, snake_case names and URLs as the page wrote them.
func simplifyEscapes(_ converter.Context, text string) string {
	if strings.Contains(text, "_") {
		text = innerUnderscore.ReplaceAllString(text, "${1}_")
	}
	return escapeSimplifier.Replace(text)
}
