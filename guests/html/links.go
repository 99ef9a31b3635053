package html

import (
	"net/url"
	"strings"
)

// maxBase bounds a page's own base URL, which is repeated in every link.
const maxBase = 2048

var (
	// Browsers skip tabs and line ends, in a scheme too.
	addressEscaper = strings.NewReplacer("\t", "", "\n", "", "\r", "", " ", "%20", "<", "%3C", ">", "%3E", `\`, "%5C",
		escapeMarker, "%07", codeLineMarker, "%EF%80%82")
	bracketEscaper = strings.NewReplacer("(", "%28", ")", "%29")
)

// parseBase returns nil unless address is a URL that others can be resolved against.
func parseBase(address string) *url.URL {
	base, err := url.Parse(address)
	if err != nil || base.Scheme == "" || base.Opaque != "" {
		return nil
	}
	base.User = nil // or a password would show in every link
	base.Fragment = ""
	return base
}

// resolve returns a URL in a form that cannot end its brackets, or "" for one that holds a program or data.
// The converter's own resolver is not used because it re-encodes queries, which breaks signed URLs.
func resolve(base *url.URL, address string) string {
	address = addressEscaper.Replace(strings.TrimFunc(address, func(r rune) bool { return r <= ' ' }))
	scheme, _, _ := strings.Cut(address, ":")
	switch strings.ToLower(address[:min(len(scheme)+1, len(address))]) {
	case "", "javascript:", "vbscript:", "data:":
		return ""
	}
	if base != nil && address[0] == '#' {
		address = base.String() + address // Parse would percent-encode a heading in another script
	} else if base != nil && scheme != "http" && scheme != "https" {
		if resolved, err := base.Parse(address); err == nil {
			address = resolved.String()
		}
	}
	address = addressEscaper.Replace(address) // the base's query is not escaped yet
	// Markdown lets one pair of brackets stand, as in Wikipedia's addresses.
	opening, closing := strings.Index(address, "("), strings.Index(address, ")")
	if strings.Count(address, "(") == 1 && strings.Count(address, ")") == 1 && opening < closing {
		return address
	}
	return bracketEscaper.Replace(address)
}
