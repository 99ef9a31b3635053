package clearance

import (
	"bytes"
	"encoding/binary"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// webPorts holds the schemes that reach a host over the network, with their default ports.
var webPorts = map[string]string{
	"http": "80", "https": "443", "ws": "80", "wss": "443", "ftp": "21", "ftps": "990",
	"sftp": "22", "ssh": "22", "git": "9418", "git+https": "443", "git+http": "80", "git+ssh": "22",
}

// addressWords end the name of a parameter that takes an address.
var addressWords = []string{"url", "uri", "href", "link", "endpoint", "webhook", "website", "domain", "host", "hostname"}

// NamesAddress reports whether a parameter's name says that it takes an address.
func NamesAddress(parameter string) bool {
	if len(parameter) > MaxName {
		parameter = parameter[len(parameter)-MaxName:]
	}
	parameter = strings.TrimSuffix(parameter, "s")
	return slices.ContainsFunc(addressWords, func(word string) bool {
		at := len(parameter) - len(word)
		if at < 0 || !strings.EqualFold(parameter[at:], word) {
			return false
		}
		// The word must stand alone, so that "ghost" and "symlink" do not count.
		return at == 0 || word == "url" || !isAlnum(rune(parameter[at-1])) || unicode.IsUpper(rune(parameter[at]))
	})
}

// IsAddress reports whether an argument is a web address: as its whole value,
// or because its parameter's name or format says so (declared). It reads as
// loosely as a browser does, since that is what may receive it.
func IsAddress(value []byte, declared bool) bool {
	value = bytes.TrimFunc(value, func(r rune) bool { return r <= ' ' || unicode.IsSpace(r) || r == '\ufeff' })
	head := addressHead(value)
	head = strings.TrimPrefix(head, "view-source:")
	scheme, rest, hasScheme := strings.Cut(head, ":")
	first, _, spaced := bytes.Cut(value, []byte(" "))
	whole := !spaced || bytes.ContainsRune(first, '?') // a query may hold spaces; anything else is prose
	switch {
	case hasScheme && webPorts[scheme] != "" && rest != "":
		return declared || whole
	case hasScheme && scheme == "file":
		host, remote := strings.CutPrefix(rest, "//")
		return remote && !strings.HasPrefix(host, "/") && !strings.HasPrefix(host, "localhost/") && declared
	case strings.HasPrefix(head, "//"), strings.HasPrefix(head, "www."):
		host, _, _ := strings.Cut(strings.TrimLeft(head, "/"), "/")
		return declared || whole && strings.Contains(strings.TrimPrefix(host, "www."), ".")
	case !declared || head == "" || strings.HasPrefix(head, "/") || strings.HasPrefix(head, "./"):
		return false
	}
	// What is left is a bare host, unless it has a scheme of a server's own.
	own := strings.HasPrefix(rest, "/") && SafeName(scheme) == scheme || slices.Contains([]string{"urn", "data", "about"}, scheme)
	return !hasScheme || !own
}

// addressHead returns the start of value as a browser reads it.
func addressHead(value []byte) string {
	head := make([]byte, 0, 256)
	for _, c := range value {
		switch c {
		case '\t', '\r', '\n':
			continue
		case '\\':
			c = '/'
		}
		if head = append(head, c); len(head) == cap(head) {
			break
		}
	}
	return strings.ToLower(string(head))
}

// OriginOf returns an address's scheme://host[:port], or "" if two parsers could
// disagree about it. An address with no scheme is taken for https.
func OriginOf(address string) string {
	if !strings.Contains(address, "://") {
		address = "https://" + strings.TrimPrefix(address, "//")
	}
	scheme, rest, _ := strings.Cut(address, "://")
	authority := rest[:strings.IndexAny(rest+"/", "/?#")]
	if len(authority) > 260 || strings.ContainsFunc(authority, func(r rune) bool { return !isAlnum(r) && !strings.ContainsRune(".-_:[]", r) }) {
		return ""
	}
	u, err := url.Parse(strings.ToLower(scheme + "://" + authority))
	if err != nil || u.Hostname() == "" || webPorts[u.Scheme] == "" {
		return ""
	}
	return u.Scheme + "://" + strings.TrimSuffix(u.Host, ":"+webPorts[u.Scheme])
}

// AddressID stands for one exact address in a context's history.
type AddressID uint64

// IDOfAddress returns the id of address.
func IDOfAddress(address []byte) AddressID {
	d := Sum(address)
	return AddressID(binary.BigEndian.Uint64(d[:]))
}

// endsAddress marks the bytes that cannot be part of an address in running text.
var endsAddress = func() (t [256]bool) {
	for c := range t {
		t[c] = c <= ' ' || strings.IndexByte("\"<>`\\]", byte(c)) >= 0
	}
	return t
}()

// EachAddress calls f on each http or https address in text. Where punctuation
// may belong to the sentence and not the address, it gives both readings.
func EachAddress(text []byte, f func(address []byte)) {
	for {
		at := bytes.Index(text, []byte("http"))
		if at < 0 {
			return
		}
		text = text[at:]
		address, n := scanAddress(text)
		text = text[max(n, 4):]
		if !bytes.HasPrefix(address, []byte("https://")) && !bytes.HasPrefix(address, []byte("http://")) {
			continue
		}
		f(address)
		trimmed := address
		if closing := bytes.LastIndexByte(trimmed, ')'); closing >= 0 && bytes.Count(trimmed, []byte("(")) < bytes.Count(trimmed, []byte(")")) {
			trimmed = trimmed[:closing]
		}
		if trimmed = bytes.TrimRight(trimmed, ".,;:!?'*]}|"); len(trimmed) < len(address) {
			f(trimmed)
		}
	}
}

// scanAddress reads up to the end of an address, undoing the two escapes that
// JSON inside a text block puts there. n is how much of text it read.
func scanAddress(text []byte) (address []byte, n int) {
	for start := 0; ; start = n {
		for n < len(text) && !endsAddress[text[n]] {
			n++
		}
		switch rest := text[n:]; {
		case len(rest) > 0 && rest[0] == ']' && !bytes.HasPrefix(rest, []byte("](")): // not the end of a Markdown label
			address, n = append(address, text[start:n+1]...), n+1
		case bytes.HasPrefix(rest, []byte(`\/`)):
			address, n = append(append(address, text[start:n]...), '/'), n+2
		case bytes.HasPrefix(rest, []byte(`\u0026`)):
			address, n = append(append(address, text[start:n]...), '&'), n+6
		case address == nil:
			return text[:n], n
		default:
			return append(address, text[start:n]...), n
		}
	}
}
