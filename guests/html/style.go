package html

import (
	"cmp"
	"strconv"
	"strings"
)

// A fontSize is what a style does to the size of text. No size is not the same
// as hidden: e-mail layouts set it on a cell and give the text inside its own.
type fontSize uint8

const (
	inheritedSize fontSize = iota
	noSize
	ownSize
)

const (
	offScreen = 999 // pixels
	unseen    = 1   // the largest font or clipped box, in pixels, that shows nothing
)

var imitatedTags = map[string]string{"line-through": "del", "super": "sup", "sub": "sub"}

// A style is what an element's style attribute does to its content.
type style struct {
	hides   bool
	removed bool // it takes up no room either
	size    fontSize
	like    string // the tag that it imitates, such as del for a line through the text
}

// readStyle reads a style attribute. A declaration that hides counts even if a
// later one overrides it, since telling which wins takes a full CSS parser.
func readStyle(css string) style {
	var s style
	var hides, clipped, sliver bool
	var color, background string
	for declaration := range strings.SplitSeq(strings.ToLower(plainCSS(css)), ";") {
		property, value, _ := strings.Cut(declaration, ":")
		value, _, _ = strings.Cut(value, "!")
		value = strings.TrimSpace(value)
		switch strings.TrimSpace(property) {
		case "display":
			s.removed = s.removed || value == "none"
		case "text-decoration", "text-decoration-line", "vertical-align":
			keyword, _, _ := strings.Cut(value, " ")
			s.like = cmp.Or(imitatedTags[keyword], s.like)
		case "visibility", "content-visibility":
			hides = hides || value == "hidden" || value == "collapse"
		case "opacity":
			hides = hides || faint(value)
		case "filter":
			hides = hides || faint(argument(value, "opacity("))
		case "width", "height", "max-width", "max-height":
			n, ok := pixels(value)
			hides = hides || ok && n == 0
			sliver = sliver || ok && n <= unseen
		case "overflow", "overflow-x", "overflow-y":
			clipped = clipped || value == "hidden" || value == "clip"
		case "left", "right", "top", "bottom", "margin-left", "margin-top", "text-indent":
			n, ok := pixels(value)
			hides = hides || ok && n <= -offScreen
		case "clip":
			edges := strings.Fields(strings.ReplaceAll(argument(value, "rect("), ",", " "))
			hides = hides || len(edges) == 4 && (atMost(edges[1], unseen) || atMost(edges[2], unseen))
		case "clip-path":
			hides = hides || value == "inset(50%)" || value == "inset(100%)" || atMost(argument(value, "circle("), 0)
		case "transform":
			hides = hides || faint(argument(value, "scale(")) ||
				faint(argument(value, "scalex(")) || faint(argument(value, "scaley("))
		case "scale":
			hides = hides || faint(value)
		case "color":
			color = value
		case "background", "background-color":
			background = value
		case "font":
			value, _, _ = strings.Cut(value, "/")
			if first, _, _ := strings.Cut(value, " "); atMost(first, unseen) {
				s.size = noSize
			}
		case "font-size":
			n, ok := pixels(value)
			relative := strings.HasSuffix(value, "%") ||
				strings.HasSuffix(value, "em") && !strings.HasSuffix(value, "rem")
			if ok && n <= unseen {
				s.size = noSize
			} else if ok && !relative && s.size != noSize {
				s.size = ownSize
			}
		}
	}
	s.hides = hides || s.removed || clipped && sliver || invisible(color, background)
	return s
}

func invisible(color, background string) bool {
	if color == "" || color == "inherit" || color == "initial" || color == "unset" {
		return false
	}
	parts := strings.FieldsFunc(color, func(r rune) bool { return strings.ContainsRune("(), /", r) })
	return color == background || color == "transparent" ||
		len(parts) == 5 && faint(parts[4]) || // rgba(r, g, b, a) and its kin
		color[0] == '#' && (len(color) == 5 && color[4] == '0' || len(color) == 9 && color[7:] == "00")
}

// plainCSS removes comments and resolves escapes.
func plainCSS(css string) string {
	if !strings.Contains(css, "/*") && !strings.Contains(css, `\`) {
		return css
	}
	var out strings.Builder
	for css != "" {
		switch {
		case strings.HasPrefix(css, "/*"):
			_, css, _ = strings.Cut(css[2:], "*/")
		case css[0] == '\\':
			css = css[1:]
			digits := css[:min(len(css), 6)]
			digits = digits[:len(digits)-len(strings.TrimLeft(digits, "0123456789abcdefABCDEF"))]
			if code, err := strconv.ParseInt(digits, 16, 32); err == nil {
				out.WriteRune(rune(code))
				css = css[len(digits):]
				if css != "" && css[0] <= ' ' {
					css = css[1:]
				}
			}
		default:
			out.WriteByte(css[0])
			css = css[1:]
		}
	}
	return out.String()
}

// argument returns what follows call, such as "scale(", up to its closing bracket.
func argument(value, call string) string {
	_, rest, _ := strings.Cut(value, call)
	rest, _, _ = strings.Cut(rest, ")")
	return strings.TrimSpace(rest)
}

// quantity splits a value such as 1.5em. Of a list it reads the first.
func quantity(value string) (n float64, unit string, ok bool) {
	value, _, _ = strings.Cut(value, ",")
	digits := strings.TrimRight(value, "abcdefghijklmnopqrstuvwxyz%")
	if digits == "" {
		return 0, "", false
	}
	n, err := strconv.ParseFloat(digits, 64)
	return n, value[len(digits):], err == nil
}

// pixels is a length's rough size: enough to tell nothing from something.
func pixels(value string) (float64, bool) {
	n, unit, ok := quantity(value)
	if unit != "" && unit != "px" && unit != "pt" && unit != "%" {
		n *= 16
	}
	return n, ok
}

func atMost(value string, limit float64) bool {
	n, ok := pixels(value)
	return ok && n <= limit
}

// faint reports whether a factor, such as an opacity, leaves nothing to see.
func faint(value string) bool {
	n, unit, ok := quantity(value)
	if unit == "%" {
		n /= 100
	}
	return ok && n > -0.05 && n < 0.05
}
