package regex

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

func replace(re *regexp.Regexp, input []byte, template string, first bool) []byte {
	lf, crlf := []byte("\n"), []byte("\r\n")
	// Line ends can be put back only where all of them are CRLF.
	folded := input
	if bytes.Count(input, crlf) == bytes.Count(input, lf) {
		folded = foldLineEnds(re, input)
	}
	out := folded
	if !first {
		out = re.ReplaceAll(folded, []byte(template))
	} else if match := re.FindSubmatchIndex(folded); match != nil {
		out = re.Expand(bytes.Clone(folded[:match[0]]), []byte(template), folded, match)
		out = append(out, folded[match[1]:]...)
	}
	if len(folded) < len(input) {
		out = bytes.ReplaceAll(out, lf, crlf)
	}
	return out
}

// checkTemplate refuses a reference to a group that the pattern lacks, which
// Expand would read as empty: $1st means the group "1st".
func checkTemplate(re *regexp.Regexp, template string) error {
	endsName := func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	for _, reference := range strings.Split(strings.ReplaceAll(template, "$$", " "), "$")[1:] {
		name := strings.TrimPrefix(reference, "{")
		if end := strings.IndexFunc(name, endsName); end >= 0 {
			name = name[:end]
		}
		n, err := strconv.Atoi(name)
		numbered := err == nil && n <= re.NumSubexp() && name == strconv.Itoa(n)
		if name != "" && !numbered && re.SubexpIndex(name) < 0 {
			return fmt.Errorf("replace names the group %q, which the pattern lacks; "+
				"write ${1} before a letter, and $$ for a dollar sign", name)
		}
	}
	return nil
}
