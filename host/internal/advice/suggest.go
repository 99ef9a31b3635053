package advice

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/framing"
)

// A draft is the clear table that a sample of output suggests.
type draft struct {
	types   map[string]string // a TOML inline table for each path
	tallies []string          // the paths of the objects that were left out
}

// A column is all the values that a sample has at one path, other than null.
type column struct {
	path   string
	key    string // the last in its path
	lists  int    // how many arrays its path goes through
	values []rawjson.Value
}

// suggestClear drafts a type for each path whose values all fit a bounded one.
func suggestClear(sample rawjson.Value) draft {
	d := draft{types: map[string]string{}}
	d.visit(column{path: "$", values: []rawjson.Value{sample}}, false)
	slices.Sort(d.tallies)
	return d
}

// visit drafts c and all below it. Inside a person's record, words are names and never categories.
func (d *draft) visit(c column, inPerson bool) {
	if len(c.values) == 0 {
		return
	}
	if typ := c.scalarType(); typ != "" {
		d.types[c.path] = typ
		return
	}
	if values := c.categories(); values != nil && !inPerson {
		d.types[c.path] = "{ enum = [" + strings.Join(values, ", ") + "] }"
		return
	}
	elements, members := c.below()
	if c.isTally(members) {
		d.tallies = append(d.tallies, c.path)
		return
	}
	d.visit(elements, inPerson)
	for _, member := range members {
		d.visit(*member, inPerson || c.isNested() && isPerson(members))
	}
}

// below returns the column of c's elements, and one for each of its keys.
// A person adopts the keys by pasting them, so only plain identifiers are offered.
func (c column) below() (elements column, members map[string]*column) {
	elements, members = column{path: c.path + "[*]", key: c.key, lists: c.lists + 1}, map[string]*column{}
	for _, v := range c.values {
		for element := range v.Elements() {
			elements.add(element)
		}
		for name, member := range v.Members() {
			key := name.Str()
			if key == "" || len(key) > 32 || clearance.SafeName(key) != key || strings.Contains(key, ".") {
				continue
			}
			if members[key] == nil {
				members[key] = &column{path: c.path + "." + key, key: key, lists: c.lists}
			}
			members[key].add(member)
		}
	}
	return elements, members
}

func (c *column) add(v rawjson.Value) {
	if v.Kind() != rawjson.Null {
		c.values = append(c.values, v)
	}
}

// isNested reports whether c is part of something else, and not the result itself or the items of its list.
func (c column) isNested() bool {
	return c.lists > 1 || c.path != "$" && !strings.HasSuffix(c.path, "[*]")
}

// A scalar is a type as TOML, and as the host checks it.
type scalar struct {
	toml string
	typ  *clearance.Type
}

// scalars has the narrower of two types first.
var scalars = func() (all []scalar) {
	add := func(toml, schema string) {
		typ, _ := clearance.ParseType([]byte(schema))
		all = append(all, scalar{toml, typ})
	}
	for _, kind := range []string{"boolean", "integer", "number"} {
		add(`{ type = "`+kind+`" }`, `{"type":"`+kind+`"}`)
	}
	for _, format := range []string{"date", "date-time", "uuid"} {
		add(`{ type = "string", format = "`+format+`" }`, `{"type":"string","format":"`+format+`"}`)
	}
	return all
}()

func (c column) scalarType() string {
	for _, s := range scalars {
		if !slices.ContainsFunc(c.values, func(v rawjson.Value) bool { return !s.typ.Fits(v) }) {
			return s.toml
		}
	}
	return ""
}

// minTally is the fewest counts that make an object a tally.
const minTally = 5

// isTally reports whether c is a breakdown into many counts, such as reactions
// or votes. They would fill a list's outline, and seldom decide anything.
func (c column) isTally(members map[string]*column) bool {
	counts := 0
	for _, member := range members {
		notCount := func(v rawjson.Value) bool { return strings.Trim(string(v.Raw()), "0123456789") != "" }
		if len(member.values) > 0 && !slices.ContainsFunc(member.values, notCount) {
			counts++
		}
	}
	inItem := c.isNested() && !strings.HasSuffix(c.path, "[*]")
	return inItem && counts >= minTally && 4*counts >= 3*len(members)
}

// keyWords matches a key, in snake or camel case, whose last word is one of these.
func keyWords(words string) *regexp.Regexp {
	var capitalized []string
	for word := range strings.SplitSeq(words, "|") {
		capitalized = append(capitalized, strings.ToUpper(word[:1])+word[1:])
	}
	return regexp.MustCompile(`(?:(?:^|[_-])(?i:` + words + `)|[a-z](?:` + strings.Join(capitalized, "|") + `))s?$`)
}

var (
	// These keys announce a category, so that one sighting of a value is enough.
	categoryKey = keyWords("state|status|type|kind|priority|severity|level|phase|conclusion|label|tag|category")
	// These hold prose or an identifier, even where a sample repeats it.
	freeKey = keyWords("id|sha|hash|url|uri|href|path|key|token|color|title|body|text|message|description|summary|" +
		"login|username|email|author|user|owner|assignee")
	personKey = keyWords("login|username|email|emailAddress|avatar_url|avatarUrl|screen_name")
)

func isPerson(members map[string]*column) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(members)), personKey.MatchString)
}

// The limits of a category. A longer text, or a longer list, is more than a person will read before pasting it.
const (
	maxCategories    = 40
	maxCategoryBytes = 40
	maxCategoryWords = 4
)

var (
	hexDigits = regexp.MustCompile(`^[0-9a-fA-F]{6,}$|^[-+.0-9]+$`)
	// opposites completes the commonest pair, since a list is often filtered to one side of it.
	opposites = map[string]string{"open": "closed", "closed": "open", "OPEN": "CLOSED", "CLOSED": "OPEN"}
)

func isCategory(text string) bool {
	return text != "" && len(text) <= maxCategoryBytes && len(strings.Fields(text)) <= maxCategoryWords &&
		framing.Line(text, len(text)) == text && !strings.Contains(text, "://") && !strings.ContainsAny(text, "@<>") &&
		!hexDigits.MatchString(text)
}

// categories returns c's values, quoted, if they are a few short words that sort its items. Where its key says that
// they are, odd values and the rarest are left out, and stay free text.
func (c column) categories() (quoted []string) {
	counts, odd := map[string]int{}, 0
	for _, v := range c.values {
		if isCategory(v.Str()) {
			counts[v.Str()]++
		} else {
			odd++
		}
	}
	// In labels[*].name, or status.name, it is the key before that says what the word is.
	above := strings.TrimSuffix(strings.TrimSuffix(c.path, ".name"), "[*]")
	announced := categoryKey.MatchString(above[strings.LastIndexByte(above, '.')+1:]) && 2*odd <= len(c.values)
	repeated := odd == 0 && 1 < len(counts) && len(counts) <= min(len(c.values)/3, maxCategories)
	if freeKey.MatchString(c.key) || !announced && !repeated {
		return nil
	}
	values := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(values, func(a, b string) int { return counts[b] - counts[a] })
	values = values[:min(len(values), maxCategories)]
	for _, value := range values {
		if opposite, ok := opposites[value]; ok {
			values = clearance.Union(values, opposite)
		}
	}
	slices.Sort(values)
	for _, value := range values {
		quoted = append(quoted, strconv.Quote(value))
	}
	return quoted
}
