package clearance

import (
	"bytes"
	"encoding/hex"
	"strings"

	"quarantine.example/quarantine/clearance/rawjson"
)

// A server can hand back an address that the model wrote, so that it seems to
// have been shown. On the way it may gain a scheme, a suffix or a redirector,
// change its case or escapes, or be cut short. So the two are compared by
// fingerprints of their host and the letters and digits after it.
const (
	stemLength = 12      // of a loose fingerprint, in letters after the host
	tailLength = 256     // how far past a host the fingerprints read
	maxPrints  = 1 << 17 // that one request may leave
	exactBit   = 1 << 63 // tells an exact fingerprint from a loose one
)

// AnyAddress is a fingerprint of every address. It stands in where there are too many to keep.
const AnyAddress AddressID = 0

// Mention is something in a model's text that a server could make an address of.
type Mention struct {
	Address []byte      // as it was written, if that was with http or https
	Exact   []AddressID // these match it with a query or a fragment added
	Loose   []AddressID // these match whatever starts as it does
}

// Mentions returns the mentions in every string of arguments.
func Mentions(arguments rawjson.Value) (found []Mention) {
	var folded []byte
	prints := 0
	for s := range arguments.Strings() {
		for text := s.Text(); len(text) > 0 && prints <= maxPrints; {
			var word []byte
			word, text = nextDotted(text)
			address, hostAt := writtenAddress(word)
			folded = fold(folded[:0], word)
			eachHost(folded, func(before, host, tail []byte) {
				if prints > maxPrints {
					return
				}
				m := mention(before, host, tail)
				if len(before) == hostAt {
					m.Address = address
				}
				found = append(found, m)
				prints += len(m.Exact) + len(m.Loose)
			})
		}
	}
	if prints > maxPrints {
		return []Mention{{Exact: []AddressID{AnyAddress}}}
	}
	return found
}

func mention(before, host, tail []byte) (m Mention) {
	// A site's bare name says nothing of its pages, unless a subdomain could be the message.
	deep := bytes.Count(host, []byte(".")) > 1 && !bytes.HasPrefix(host, []byte("www.")) &&
		!bytes.HasSuffix(before, []byte("site:"))
	eachPrefix(host, tail, func(id AddressID, letters int, next byte) {
		if mayEnd(next) {
			m.Exact = append(m.Exact, id^exactBit)
		}
		if letters == stemLength || letters < stemLength && mayEnd(next) && (letters > 0 || deep) {
			m.Loose = append(m.Loose, id)
		}
	})
	return m
}

// Echoes calls f on the fingerprint of each mention that address could be an echo of.
func Echoes(address []byte, f func(AddressID)) {
	f(AnyAddress)
	eachHost(fold(nil, address), func(_, host, tail []byte) {
		eachPrefix(host, tail, func(id AddressID, letters int, next byte) {
			if mayEnd(next) || next == '?' || next == '&' || next == '#' {
				f(id ^ exactBit)
			}
			if letters <= stemLength {
				f(id)
			}
		})
	})
}

// nextDotted returns the next word of text that could hold a host, and what follows it.
func nextDotted(text []byte) (word, rest []byte) {
	start, dotted := 0, false
	for i, c := range text {
		if c <= ' ' || c == '"' || c == '<' || c == '>' || c == '`' {
			if dotted {
				return text[start:i], text[i:]
			}
			start = i + 1
		} else if c == '.' || c == '/' || c == '%' {
			dotted = true
		}
	}
	if !dotted {
		return nil, nil
	}
	return text[start:], nil
}

// writtenAddress returns the address that ends word, and where its host is once
// word is folded. It drops a sentence's punctuation, but not enough to spell a message.
func writtenAddress(word []byte) (address []byte, hostAt int) {
	at := bytes.Index(word, []byte("http"))
	scheme, _, ok := bytes.Cut(word[max(at, 0):], []byte("://"))
	if at < 0 || !ok || len(scheme) > len("https") {
		return nil, -1
	}
	address = word[at:]
	for range 2 {
		last := address[len(address)-1]
		if strings.IndexByte(".,;:!?'*", last) >= 0 || last == ')' && bytes.IndexByte(address, '(') < 0 {
			address = address[:len(address)-1]
		}
	}
	return address, len(fold(nil, word[:at])) + len(scheme) + len("://")
}

// fold appends word in lower case, with its percent escapes undone however deep they go.
func fold(dst, word []byte) []byte {
	for _, c := range word {
		dst = append(dst, c)
		var b [1]byte
		for n := len(dst); n >= 3 && dst[n-3] == '%'; n = len(dst) {
			if _, err := hex.Decode(b[:], dst[n-2:]); err != nil {
				break
			}
			dst = append(dst[:n-3], b[0])
		}
		if last := &dst[len(dst)-1]; 'A' <= *last && *last <= 'Z' {
			*last += 'a' - 'A'
		}
	}
	return dst
}

func inHost(c byte) bool { return isLetter(c) || c == '.' || c == '-' || c == '_' }

func isLetter(c byte) bool { return c >= 0x80 || isAlnum(rune(c)) }

// mayEnd reports whether some reader could take an address to end before c. Zero is its very end.
func mayEnd(c byte) bool { return !isLetter(c) && strings.IndexByte("/-._=?&#%+~:@", c) < 0 }

// eachHost calls f on whatever in a folded word could be a host.
func eachHost(word []byte, f func(before, host, tail []byte)) {
	afterScheme := false // whatever follows a scheme is a host, however odd
	for at := 0; at < len(word); {
		if !isLetter(word[at]) {
			afterScheme = afterScheme || bytes.HasPrefix(word[at:], []byte("://"))
			at++
			continue
		}
		start := at
		for at < len(word) && inHost(word[at]) {
			at++
		}
		before := word[:start]
		host := bytes.TrimRight(word[start:at], ".-_")
		tail := word[at:min(len(word), at+tailLength)]
		dots := bytes.Count(host, []byte("."))
		if afterScheme || dots > 1 || dots == 1 && len(tail) > 1 && strings.IndexByte(`/\?#:`, tail[0]) >= 0 {
			f(before, host, tail)
		}
		afterScheme = false
	}
}

// eachPrefix calls f with the fingerprint so far at each separator of tail, at
// its stem and at its end. A collision only holds a call, so FNV-1a will do.
func eachPrefix(host, tail []byte, f func(id AddressID, letters int, next byte)) {
	id, letters := AddressID(14695981039346656037), 0
	add := func(c byte) { id = (id ^ AddressID(c)) * 1099511628211 }
	for _, c := range bytes.TrimPrefix(host, []byte("www.")) {
		add(c)
	}
	add('/')
	for _, port := range []string{":443", ":80"} {
		if rest, ok := bytes.CutPrefix(tail, []byte(port)); ok && (len(rest) == 0 || !isLetter(rest[0])) {
			tail = rest
		}
	}
	for _, c := range tail {
		if !isLetter(c) {
			f(id, letters, c)
			continue
		}
		add(c)
		letters++
		if letters == stemLength {
			f(id, letters, c)
		}
	}
	f(id, letters, 0)
}
