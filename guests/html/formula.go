package html

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/JohannesKaufmann/dom"
	"golang.org/x/net/html"
)

// texForms gives, for a MathML element, the TeX that comes before each of its children and after the last.
var texForms = map[string][]string{
	"mfrac":      {`\frac{`, "}{", "}"},
	"mroot":      {`\sqrt[`, "]{", "}"},
	"msub":       {"", "_{", "}"},
	"msup":       {"", "^{", "}"},
	"msubsup":    {"", "_{", "}^{", "}"},
	"munderover": {"", "_{", "}^{", "}"},
	"munder":     {`\underset{`, "}{", "}"},
	"mover":      {`\overset{`, "}{", "}"},
}

var (
	// TeX writes the second child of these first.
	reversedForms = setOf("mroot munder mover")
	texFonts      = map[string]string{
		"bold": `\mathbf`, "bold-italic": `\boldsymbol`, "double-struck": `\mathbb`,
		"fraktur": `\mathfrak`, "script": `\mathcal`,
	}
	// U+2061 to U+2064 are invisible operators, such as the one between a function and its argument.
	texEscaper = strings.NewReplacer("{", `\{`, "}", `\}`, `\`, `\backslash `, "$", `\$`, "%", `\%`,
		"&", `\&`, "_", `\_`,
		"\u2061", " ", "\u2062", " ", "\u2063", ",", "\u2064", "+")
	// A script is shown only if the page loads MathJax, so one that reads as a sentence is treated as hidden text.
	sentence = regexp.MustCompile(`(^|\s)(\pL{2,}\s+){3}\pL{2}`)
)

func isFormula(n *html.Node) bool {
	return isTag(n, "math", "mjx-container") || isTeXScript(n) || isWikipediaFormula(n)
}

func isTeXScript(n *html.Node) bool {
	return isTag(n, "script") && strings.HasPrefix(attribute(n, "type"), "math/tex")
}

func isWikipediaFormula(n *html.Node) bool {
	return isTag(n, "img") && strings.Contains(attribute(n, "class"), "mwe-math-fallback-image")
}

// isSecondCopyOfFormula reports whether n repeats a formula that is taken from a sibling.
func isSecondCopyOfFormula(n *html.Node) bool {
	class := attribute(n, "class")
	switch {
	case class == "katex-html":
		previous := dom.PrevSiblingElement(n)
		return previous != nil && dom.HasClass(previous, "katex-mathml")
	case strings.Contains(class, "mwe-math-mathml"):
		return isWikipediaFormula(dom.NextSiblingElement(n))
	case strings.HasPrefix(class, "MathJax") || strings.HasPrefix(class, "mjx-chtml"): // a preview, then a drawing
		next := dom.NextSiblingElement(n)
		return isTeXScript(next) ||
			class == "MathJax_Preview" && next != nil && isTeXScript(dom.NextSiblingElement(next))
	}
	return false
}

// copyFormula adds the formula n as TeX between dollar signs.
func (c *copier) copyFormula(to, n *html.Node, s scope) {
	if s.hidesText || isTeXScript(n) && sentence.MatchString(dom.CollectText(n)) {
		c.hidden += countText(n)
		return
	}
	tex := strings.Join(strings.Fields(c.formulaTeX(n)), " ")
	if tex != "" {
		addVerbatim(s.enterMarks(to, tex), "$"+tex+"$")
	}
}

func (c *copier) formulaTeX(n *html.Node) string {
	switch n.Data {
	case "img":
		return attribute(n, "alt")
	case "script":
		return dom.CollectText(n)
	case "mjx-container": // MathJax draws with glyphs, and may add MathML for screen readers or keep the source
		for inner := range n.Descendants() {
			if isTag(inner, "math") && isTag(inner.Parent, "mjx-assistive-mml") {
				return c.formulaTeX(inner)
			}
		}
		for inner := range n.Descendants() {
			if has(inner, "data-latex") {
				return attribute(inner, "data-latex")
			}
		}
		return `\text{[formula left out]}`
	}
	var tex strings.Builder
	c.writeTeX(&tex, n)
	return tex.String()
}

// writeTeX translates the MathML that a browser draws. It ignores a TeX annotation, which nobody sees, and which can
// therefore say something else.
func (c *copier) writeTeX(out *strings.Builder, n *html.Node) {
	style := readStyle(attribute(n, "style"))
	if isHidden(n, style) || style.size == noSize || notText[n.Data] || isTag(n, "mphantom", "select") ||
		shadowRoot(n) != nil {
		c.hidden += countText(n)
		return
	}
	children := dom.AllChildElements(n)
	if form := texForms[n.Data]; len(form) == len(children)+1 {
		if thickness, _, ok := quantity(attribute(n, "linethickness")); ok && thickness == 0 {
			form = []string{"{", `\atop `, "}"} // as in a binomial coefficient
		}
		if reversedForms[n.Data] {
			children[0], children[1] = children[1], children[0]
		}
		for i, child := range children {
			out.WriteString(form[i])
			c.writeArgument(out, child, form[i] == "")
		}
		out.WriteString(form[len(children)])
		return
	}

	before, between, after := delimiters(n)
	out.WriteString(before)
	holdsText := isTag(n, "mi", "mn", "mo", "ms", "mtext") || n.Namespace == ""
	drawn := 0
	for child := range n.ChildNodes() {
		switch {
		case child.Type == html.TextNode && holdsText:
			out.WriteString(texEscaper.Replace(child.Data))
		case child.Type != html.ElementNode || drawn > 0 && isTag(n, "semantics", "maction"):
			c.hidden += countText(child)
		default:
			if drawn > 0 {
				out.WriteString(between)
			}
			c.writeTeX(out, child)
			drawn++
		}
	}
	out.WriteString(after)
}

// writeArgument puts the base of a power or an index in braces, unless it is a single symbol.
func (c *copier) writeArgument(out *strings.Builder, n *html.Node, isBase bool) {
	if !isBase || isTag(n, "mi", "mn", "mo") {
		c.writeTeX(out, n)
		return
	}
	out.WriteString("{")
	c.writeTeX(out, n)
	out.WriteString("}")
}

// delimiters returns the TeX around and between the children of a MathML element that can have any number of them.
func delimiters(n *html.Node) (before, between, after string) {
	switch n.Data {
	case "msqrt":
		return `\sqrt{`, "", "}"
	case "mtext", "ms":
		return `\text{`, "", "}"
	case "mspace":
		return " ", "", ""
	case "mtable":
		return `\begin{matrix}`, ` \\ `, `\end{matrix}`
	case "mtr", "mlabeledtr":
		return "", " & ", ""
	case "mfenced":
		return symbol(n, "open", "("), symbol(n, "separators", ","), symbol(n, "close", ")")
	case "menclose":
		if strings.Contains(attribute(n, "notation"), "strike") {
			return `\cancel{`, "", "}"
		}
		return `\boxed{`, "", "}"
	case "mmultiscripts": // TeX has no such form, so the parts are kept apart and in order
		return `\multiscripts{`, "}{", "}"
	case "mprescripts":
		return `\prescripts`, "", ""
	}
	if font := texFonts[attribute(n, "mathvariant")]; font != "" {
		return font + "{", "", "}"
	}
	if n.Data == "mi" && n.FirstChild != nil && countCharacters(n.FirstChild.Data) > 1 { // a name, such as sin
		return `\mathrm{`, "", "}"
	}
	return "", "", ""
}

// symbol returns the first character of an attribute, as TeX.
func symbol(n *html.Node, name, otherwise string) string {
	return texEscaper.Replace(fmt.Sprintf("%.1s", dom.GetAttributeOr(n, name, otherwise)))
}
