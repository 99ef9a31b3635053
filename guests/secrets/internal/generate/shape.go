package main

import (
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"
)

// A shape is one way to match a rule: a literal prefix, and then runs of characters.
type shape struct {
	startsWord bool
	prefix     string
	body       []span
}

// A span is from least to most of some characters, which are written as in a regular expression's brackets.
type span struct {
	chars       string
	least, most int
}

const (
	longestRun    = 4096 // where a rule sets no limit
	mostSpellings = 4    // of one character in a prefix
	// sourceEnding ends most of the source's rules. The guest has its own test of where a token ends.
	sourceEnding = `(?:\\?['"\x60]|[\s;]|\\[nr]|$)`
)

// shapesOf takes a regular expression apart. If it has a group that captures, the first is the secret.
func shapesOf(pattern string) ([]shape, error) {
	anyCase := strings.Contains(pattern, "(?i")
	pattern = strings.NewReplacer("(?i)", "", "(?i:", "(?:", sourceEnding, "").Replace(pattern)
	if strings.HasSuffix(pattern, `|\z)`) { // another way to end a rule
		pattern = pattern[:strings.LastIndex(pattern, "(?:")]
	}
	re, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(re.Sub, func(sub *syntax.Regexp) bool { return sub.Op == syntax.OpCapture }); i >= 0 {
		re.Sub = re.Sub[:i+1]
	}
	return expander{anyCase}.extend([]shape{{}}, re)
}

// An expander spells out alternatives. anyCase applies to classes alone, since a vendor writes its prefix one way.
type expander struct{ anyCase bool }

// extend returns each of shapes followed by each way to match re.
func (e expander) extend(shapes []shape, re *syntax.Regexp) (out []shape, err error) {
	switch re.Op {
	case syntax.OpEmptyMatch:
		return shapes, nil
	case syntax.OpWordBoundary:
		for _, s := range shapes {
			s.startsWord = s.startsWord || s.prefix == ""
			out = append(out, s)
		}
		return out, nil
	case syntax.OpLiteral:
		for _, r := range re.Rune {
			shapes = withOneOf(shapes, string(r), string(r))
		}
		return shapes, nil
	case syntax.OpCharClass:
		return withOneOf(shapes, e.members(re), e.ranges(re)), nil
	case syntax.OpCapture, syntax.OpConcat:
		return e.sequence(shapes, re.Sub)
	case syntax.OpAlternate:
		return e.alternatives(shapes, re.Sub)
	case syntax.OpQuest:
		return e.alternatives(shapes, []*syntax.Regexp{re.Sub[0], {Op: syntax.OpEmptyMatch}})
	case syntax.OpStar:
		return e.repeat(shapes, re.Sub[0], 0, -1)
	case syntax.OpPlus:
		return e.repeat(shapes, re.Sub[0], 1, -1)
	case syntax.OpRepeat:
		return e.repeat(shapes, re.Sub[0], re.Min, re.Max)
	}
	return nil, fmt.Errorf("the guest cannot match %s; write a rule for it in choice.go", re)
}

func (e expander) sequence(shapes []shape, parts []*syntax.Regexp) (_ []shape, err error) {
	for _, part := range parts {
		if shapes, err = e.extend(shapes, part); err != nil {
			return nil, err
		}
	}
	return shapes, nil
}

func (e expander) alternatives(shapes []shape, choices []*syntax.Regexp) (all []shape, err error) {
	for _, choice := range choices {
		some, err := e.extend(shapes, choice)
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	return all, nil
}

func (e expander) repeat(shapes []shape, re *syntax.Regexp, least, most int) (out []shape, err error) {
	if most < 0 {
		most = longestRun
	}
	var chars string
	switch {
	case re.Op == syntax.OpCharClass:
		chars = e.ranges(re)
	case re.Op == syntax.OpLiteral && len(re.Rune) == 1:
		chars = string(re.Rune)
	case least == most:
		return e.sequence(shapes, slices.Repeat([]*syntax.Regexp{re}, least))
	default:
		return nil, fmt.Errorf("the guest cannot repeat %s; write a rule for it in choice.go", re)
	}
	for _, s := range shapes {
		out = append(out, s.then(span{chars, least, most}))
	}
	return out, nil
}

func (s shape) then(next span) shape {
	s.body = append(slices.Clip(s.body), next)
	return s
}

// withOneOf adds one character to each shape. A prefix is spelled out for each that it could be, if they are few.
func withOneOf(shapes []shape, members, ranges string) (out []shape) {
	for _, s := range shapes {
		if s.body != nil || len(members) > mostSpellings {
			out = append(out, s.then(span{ranges, 1, 1}))
			continue
		}
		for _, member := range members {
			out = append(out, shape{startsWord: s.startsWord, prefix: s.prefix + string(member)})
		}
	}
	return out
}

// members returns the printable ASCII characters of a class, in order.
func (e expander) members(class *syntax.Regexp) string {
	has := func(r rune) bool {
		for pair := range slices.Chunk(class.Rune, 2) {
			if pair[0] <= r && r <= pair[1] {
				return true
			}
		}
		return false
	}
	var members []rune
	for r := '!'; r <= '~'; r++ {
		isLetter := 'a' <= r|0x20 && r|0x20 <= 'z'
		if has(r) || e.anyCase && isLetter && has(r^0x20) {
			members = append(members, r)
		}
	}
	return string(members)
}

// ranges returns a class as in "0-9a-f_-". A hyphen that stands for itself comes last.
func (e expander) ranges(class *syntax.Regexp) string {
	before, after, hasHyphen := strings.Cut(e.members(class), "-")
	var ranges []byte
	for members := before + after; members != ""; {
		n := 1
		for n < len(members) && members[n] == members[n-1]+1 {
			n++
		}
		if n > 3 {
			ranges = append(ranges, members[0], '-', members[n-1])
		} else {
			ranges = append(ranges, members[:n]...)
		}
		members = members[n:]
	}
	if hasHyphen {
		ranges = append(ranges, '-')
	}
	return string(ranges)
}
