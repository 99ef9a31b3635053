package admit

import (
	"net/http"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
)

// What a model that cannot read an error is told to do about it.
var (
	retryLater   = words.Of("Retry: later")
	retryChecked = words.Of("Retry: later, but it may have run, so check first if it changes anything")
	retryFixed   = words.Of("Retry: only with other arguments")
	retryNever   = words.Of("Retry: no; tell the user")
	retryUnknown = words.Of("Retry: unknown; at most once, and only if it changes nothing")
)

// A cause is one of the few things that a model can be told of a withheld error.
type cause struct {
	name, retry words.Phrase
	codes       []int  // of JSON-RPC, or of HTTP, which some servers use in their place
	pattern     string // for the regex guest, with no group
}

// codeTimeout is the TypeScript SDK's.
const codeTimeout = -32001

// causes is in order of precedence: a rate limit often comes as a 403.
var causes = []cause{
	{
		words.Of("a rate limit"), retryLater, []int{http.StatusTooManyRequests},
		`rate.?limit|too many requests|throttl|\b429\b`,
	},
	{
		words.Of("a timeout or an outage"), retryChecked,
		[]int{codeTimeout, 408, 500, 502, 503, 504},
		`timed? ?out\b|deadline exceeded|unavailable|overloaded|bad gateway|internal server error|` +
			`connection (?:refused|reset|closed)|\bECONN|\b50[234]\b`,
	},
	{
		words.Of("a lack of permission"), retryNever, []int{http.StatusUnauthorized, http.StatusForbidden},
		`unauthori[sz]ed|forbidden|(?:permission|access) denied|bad credentials|\bEACCES\b|\b40[13]\b`,
	},
	{
		words.Of("something that does not exist"), retryFixed,
		[]int{mcp.METHOD_NOT_FOUND, mcp.RESOURCE_NOT_FOUND, http.StatusNotFound, http.StatusGone},
		`not.found|no such|does not exist|\bENOENT\b|\b404\b`,
	},
	{
		words.Of("invalid arguments"), retryFixed,
		[]int{mcp.INVALID_PARAMS, mcp.INVALID_REQUEST, mcp.PARSE_ERROR, 400, 422},
		`\binvalid\b|validation|\brequired\b|bad request|\b422\b`,
	},
}

// causeSearch has an empty group for each cause, so that its output holds none of the text.
var causeSearch = func() guestCall {
	var patterns []string
	for _, c := range causes {
		patterns = append(patterns, "(?:"+c.pattern+")()")
	}
	pattern := rawjson.AppendString(nil, "(?i)"+strings.Join(patterns, "|"))
	return guestCall{"regex", `{"pattern":` + string(pattern) + `}`}
}()

// An error says what it is in its first few parts, and a long one is mostly something else.
const (
	searchedParts = 4
	searchedBytes = 16 << 10
)

// causeOfCode returns the cause that a JSON-RPC code or an HTTP status stands for, or -1.
func causeOfCode(code int) int {
	return slices.IndexFunc(causes, func(c cause) bool { return slices.Contains(c.codes, code) })
}

// retryAfterStatus says whether an HTTP request that only reads is worth repeating.
func retryAfterStatus(status int) words.Phrase {
	if status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests {
		return retryLater
	}
	return words.Of("Retry: no")
}

// explainFailure tells a model that its call failed, and whether to try again, where it cannot
// read the server's error. It says so in text, since some clients show a model nothing else.
func (t *transformed) explainFailure(r *runner) {
	if t.kind != serverResult || t.draft == nil || !t.draft.IsError && t.draft.ErrorCode == 0 {
		return
	}
	verdict, _ := clearance.Table(clearance.Subject{Taint: t.taint}, t.context.InForce)
	if verdict != clearance.Quarantined {
		return
	}
	notice := words.Of("The call failed")
	if t.draft.ErrorCode != 0 {
		notice = words.Of("The call failed with the error code %s", words.Number(t.draft.ErrorCode))
	}
	if i := causeOfCode(t.draft.ErrorCode); i >= 0 {
		notice = words.Of("%s, which means %s. %s.", notice, causes[i].name, causes[i].retry)
	} else if i := r.searchCause(t.contents); i >= 0 {
		notice = words.Of("%s, and its text suggests %s. %s.", notice, causes[i].name, causes[i].retry)
		t.hinted = true
	} else {
		notice = words.Of("%s. %s.", notice, retryUnknown)
	}
	t.notices = append(t.notices, notice)
}

// searchCause has a guest look for the usual words of each cause, and returns the first cause that it finds, or -1.
func (r *runner) searchCause(contents []*content) int {
	found := len(causes)
	for _, c := range contents[:min(len(contents), searchedParts)] {
		clearable := r.taint == clearance.Untrusted && !c.failed()
		if !clearable || c.Form != clearance.FreeText || len(c.text.Bytes()) > searchedBytes {
			continue
		}
		probe := *c
		r.transform(&probe, causeSearch)
		r.leads = append(r.leads, probe.block())
		if probe.failed() {
			continue
		}
		matches, _ := rawjson.Parse(probe.text.Bytes())
		for match := range matches.Elements() {
			groups := slices.Collect(match.Elements())
			if i := slices.IndexFunc(groups, func(g rawjson.Value) bool { return g.Kind() != rawjson.Null }); i >= 0 {
				found = min(found, i)
			}
		}
	}
	if found == len(causes) {
		return -1
	}
	return found
}
