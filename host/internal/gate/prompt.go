package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/framing"
)

// PromptWidth is the length of a prompt's longest line. At 80 columns, Claude Code cuts a line after 73.
const PromptWidth = 72

// The starts of a prompt's last two parts. No quoted text can start a line.
const (
	answersStart   = "once: this call."
	argumentsStart = "Arguments: "
)

// A prompt is what a person is told of a held call. Of a long one, Claude Code
// shows three lines, so it starts with the destination, the call and the cause.
type prompt struct {
	Approval
	unlisted  bool
	taint     *clearance.Cause
	arguments rawjson.Value
	handles   []clearance.Passed
	secrets   []string // sentences
	reach     clearance.Reach
	home      string // which is written as ~
}

func (p prompt) String() string {
	call := p.called() + " with " + preview(p.arguments, p.destinations(), 2*PromptWidth)
	short := framing.Shorten(call, PromptWidth)
	start := []string{"quarantine: " + p.where(), short}
	paragraphs := slices.Concat(start, p.secrets, p.passed(), p.why(), []string{p.covers()})
	text := strings.Join(paragraphs, "\n")
	if all := preview(p.arguments, nil, 600); !strings.HasSuffix(short, all) {
		text += "\n" + argumentsStart + all
	}
	return framing.Wrap(text, PromptWidth)
}

// destinations returns those that an answer could give a grant for.
func (a Approval) destinations() (all []clearance.Destination) {
	for _, h := range a.Holds {
		if h.To != "" && h.To != clearance.Nowhere {
			all = clearance.Union(all, h.To)
		}
	}
	return all
}

func (p prompt) where() string {
	all := p.destinations()
	if all == nil && !p.Lasts() {
		all = p.reach.Destinations
	}
	var shown []string
	for _, to := range rarestFirst(all) {
		text := string(to)
		if len(p.home) > 1 && !to.Is(clearance.KindExact) {
			text = strings.ReplaceAll(text, " "+p.home+"/", " ~/")
		}
		if len(shown) > 0 && strings.HasPrefix(shown[0], "recipient ") && strings.Contains(text, "@") {
			text = strings.TrimPrefix(text, "recipient ")
		}
		shown = append(shown, text)
	}
	if slices.Contains(p.Holds, clearance.Hold{Rule: clearance.RuleURL}) {
		shown = append(shown, "an address whose site is unclear")
	}
	switch len(shown) {
	case 0:
		return p.called() + ", with no destination"
	case 1:
		return shown[0]
	}
	return fmt.Sprintf("%d destinations: %s", len(shown), strings.Join(shown, "; "))
}

// rarestFirst puts a stranger before the colleagues that could push them out of sight.
func rarestFirst(all []clearance.Destination) []clearance.Destination {
	domain := func(to clearance.Destination) string { return string(to[strings.LastIndexByte(string(to), '@')+1:]) }
	count := map[string]int{}
	for _, to := range all {
		count[domain(to)]++
	}
	return slices.SortedStableFunc(slices.Values(all), func(a, b clearance.Destination) int {
		return cmp.Compare(count[domain(a)], count[domain(b)])
	})
}

// visibleLines is how many lines of a long question Claude Code shows.
const visibleLines = 3

// showsAllDestinations reports whether a person who sees only the start of a's prompt has seen them all.
func (a Approval) showsAllDestinations() bool {
	lines := strings.Split(a.Prompt, "\n")
	goesOn := func(line string) bool { return strings.HasPrefix(line, " ") }
	cut := len(lines) > visibleLines && !slices.ContainsFunc(lines[1:visibleLines+1], func(line string) bool {
		return !goesOn(line)
	})
	all := a.destinations()
	return (!cut || len(all) == 1) && !slices.ContainsFunc(all, clearance.Destination.IsMany)
}

func (p prompt) called() string {
	if p.unlisted {
		return "a tool that " + p.Server + " has not listed"
	}
	name := clearance.SafeName(p.Tool)
	if len(p.Tool) > clearance.MaxName {
		name += "…"
	}
	return clearance.Quoted(p.Server + "/" + name)
}

// passed describes the first few handles in the call.
func (p prompt) passed() (lines []string) {
	const most = 3
	for _, h := range p.handles[:min(len(p.handles), most)] {
		size := humanize.Comma(int64(h.Size)) + " bytes"
		if h.Derived { // a model chose how it was made, so its exact size could spell a message
			size = framing.RoughSize(h.Size).String()
		}
		lines = append(lines, fmt.Sprintf("%s takes %s of text from %s.", label(h.Parameter), size, h.Source))
	}
	if more := len(p.handles) - most; more > 0 {
		lines = append(lines, fmt.Sprintf("The call takes %d more handles.", more))
	}
	return lines
}

// why gives the reasons, those first that a person would least expect, and what tainted the context.
func (p prompt) why() []string {
	holds := slices.Clone(p.Holds)
	slices.Reverse(holds)
	held := "Held because " + framing.Explain(holds).String() + "."
	if p.taint == nil {
		return []string{held}
	}
	tainted := "Tainted because " + p.taint.String() + "."
	if slices.ContainsFunc(holds, func(h clearance.Hold) bool { return h.Rule == clearance.RulePrivate }) {
		return []string{held, tainted}
	}
	return []string{tainted, held}
}

// Brief returns a's prompt without its answers and its whole arguments, for a client that shows those itself.
func (a Approval) Brief() string {
	brief, _, _ := strings.Cut(a.Prompt, "\n"+answersStart)
	return brief
}

// Extent says what the answer "always" would cover.
func (a Approval) Extent() string {
	if a.destinations() == nil {
		return "this tool as a whole"
	}
	return "that destination"
}

// Summary names a's tool and destinations, on one line that is safe to print.
func (a Approval) Summary() string {
	summary, joiner := a.Server+"/"+a.Tool, " at "
	for _, to := range a.destinations() {
		summary += joiner + string(to)
		joiner = " and "
	}
	return framing.Line(summary, 1000)
}

// Lasts reports whether a standing answer would leave any grant behind.
func (a Approval) Lasts() bool {
	return clearance.Always.Grants(a.Context, a.Server, a.Tool, a.Holds) != nil
}

// scopes says, in at most 47 characters each, what each answer lets through.
func (a Approval) scopes() map[clearance.Answer]string {
	scopes := map[clearance.Answer]string{
		clearance.Once:      "this call",
		clearance.ForServer: "its server there, in this conversation",
		clearance.Always:    "this tool there, from now on",
		clearance.No:        "do not run it",
	}
	if a.destinations() == nil {
		scopes[clearance.ForServer] = "its server's like calls, here"
		scopes[clearance.Always] = "the whole tool, from now on"
	}
	return scopes
}

func (p prompt) covers() string {
	switch {
	case !p.Lasts():
		return answersStart + " No answer covers more."
	case p.destinations() == nil:
		return answersStart + " server: any call of this server's that has no destination, in this conversation. " +
			"always: this tool as a whole, from now on."
	}
	return answersStart + " server: this server at that destination, in this conversation. " +
		"always: this tool at that destination, from now on."
}

func label(parameter string) string {
	name := framing.Line(parameter, 40)
	if clearance.SafeName(name) != name {
		return strconv.Quote(name)
	}
	return name
}

// preview shortens each argument on its own, so that a long one cannot push another out
// of sight. Those come last that the destinations have shown already.
func preview(arguments rawjson.Value, shown []clearance.Destination, room int) string {
	const most = 24
	each := max(room/10, room/max(arguments.Len(), 1))
	if arguments.Exists() && arguments.Kind() != rawjson.Object {
		return framing.Line(arguments.Raw(), each)
	}
	var first, last []string
	for name, value := range arguments.Members() {
		if len(first)+len(last) == most {
			last = append(last, fmt.Sprintf("and %d more", arguments.Len()-most))
			break
		}
		line := label(name.Str()) + "=" + framing.Line(value.Raw(), each)
		if strings.HasSuffix(line, "…") {
			line += fmt.Sprintf(" (%d bytes)", len(value.Raw()))
		}
		text := value.Str()
		repeats := func(to clearance.Destination) bool { return text != "" && strings.Contains(string(to), text) }
		if slices.ContainsFunc(shown, repeats) {
			last = append(last, line)
		} else {
			first = append(first, line)
		}
	}
	return cmp.Or(strings.Join(append(first, last...), ", "), "no arguments")
}
