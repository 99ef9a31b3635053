package html

import (
	"bytes"
	"net/url"
	"strings"
)

// maxBase bounds a page's own base URL, which is repeated in every link.
const maxBase = 2048

// links resolves a page's URLs.
type links struct {
	base         *url.URL
	origin, page string // base up to its path, and up to its fragment
	rebased      bool
}

// setBase reports whether address can be a base, and if so makes it the base.
func (l *links) setBase(address string) bool {
	base, err := url.Parse(address)
	if err != nil || base.Scheme == "" || base.Opaque != "" {
		return false
	}
	base.User, base.Fragment = nil, "" // or a password would show in every link
	l.base = base
	l.origin, l.page = escapeAddress([]byte(base.Scheme+"://"+base.Host)), escapeAddress([]byte(base.String()))
	return true
}

// rebase applies a base element. Only the first counts.
func (l *links) rebase(href []byte) {
	if l.rebased || len(href) == 0 || len(href) > maxBase {
		return
	}
	l.rebased = true
	l.setBase(l.address(href))
}

// address returns a URL in a form that cannot end its brackets, or "" for one
// that holds a program or data and leads nowhere.
func (l *links) address(raw []byte) string {
	address := escapeAddress(bytes.TrimFunc(raw, func(r rune) bool { return r <= ' ' }))
	if scheme, _, ok := strings.Cut(address[:min(len(address), len("javascript:"))], ":"); ok {
		switch strings.ToLower(scheme) {
		case "javascript", "vbscript", "data":
			return ""
		}
	}
	// Nearly all addresses have one of these forms, which need no parsing.
	switch {
	case address == "" || l.base == nil || strings.HasPrefix(address, "https://") || strings.HasPrefix(address, "http://"):
		return address
	case address[0] == '#':
		return l.page + address
	case strings.HasPrefix(address, "//"):
		return l.base.Scheme + ":" + address
	case address[0] == '/' && !strings.Contains(address, "/."):
		return l.origin + address
	}
	if resolved, err := l.base.Parse(address); err == nil {
		return escapeAddress([]byte(resolved.String()))
	}
	return address
}

func escapeAddress(raw []byte) string {
	const hex = "0123456789ABCDEF"
	var out strings.Builder
	out.Grow(len(raw))
	copied := 0
	escapeBrackets := !paired(raw)
	for i, c := range raw {
		if c > '>' && c != '\\' || c > ' ' && c != '<' && c != '>' && c != '\\' && (!escapeBrackets || c != '(' && c != ')') {
			continue
		}
		out.Write(raw[copied:i])
		copied = i + 1
		if c != '\t' && c != '\n' && c != '\r' { // browsers skip these, in a scheme too
			out.Write([]byte{'%', hex[c>>4], hex[c&15]})
		}
	}
	out.Write(raw[copied:])
	return out.String()
}

// paired reports whether an address's round brackets pair up, so that Markdown lets them stand.
func paired(address []byte) bool {
	depth := 0
	for _, c := range address {
		switch c {
		case '(':
			depth++
		case ')':
			if depth--; depth < 0 {
				return false
			}
		}
	}
	return depth == 0
}
