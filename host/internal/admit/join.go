package admit

import (
	"fmt"
	"strconv"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/invalid"
	"quarantine.example/quarantine/host/internal/jsonrpc"
	"quarantine.example/quarantine/host/internal/wire"
)

// maxHandles is how many handles one request can join or hand over.
const maxHandles = 256

// joinTool stands for the source of a join whose handles come from different tools.
const joinTool = "join"

var errManyHandles = invalid.Because(words.Of("give 1 to %s handles at a time", words.Number(maxHandles)))

// openAll opens each of names, and says which one does not work.
func (r *handleReader) openAll(names []string) ([]openHandle, error) {
	if len(names) == 0 || len(names) > maxHandles {
		return nil, errManyHandles
	}
	handles := make([]openHandle, len(names))
	for i, name := range names {
		var err error
		if handles[i], err = r.open(name); err != nil {
			return nil, words.Of("handle %s of the list: %s", words.Number(i+1), words.From(err)).Wrap(err)
		}
	}
	return handles, nil
}

// descendFromAll gives a the worst of the handles' taints and origins, and all their privacy, parents and budgets.
func (a *admission) descendFromAll(handles []openHandle) {
	a.descendFrom(handles[0])
	e := &a.envelope
	for _, h := range handles[1:] {
		a.taint = a.taint.Worse(h.Taint)
		if origin := h.refs[0].Chain.Origin; origin != clearance.Witnessed {
			a.origin = origin
		}
		a.private = clearance.Union(a.private, h.Private...)
		a.secrets = clearance.Union(a.secrets, h.Secrets...)
		a.otherRoots = clearance.Union(a.otherRoots, h.roots()...)
		e.Parents = clearance.Union(e.Parents, h.Envelope.Call)
		if h.Envelope.Source() != handles[0].Envelope.Source() {
			e.Server, e.Tool, e.Unlisted = OwnServer, joinTool, false
		}
	}
}

// parseJoin starts a result whose content is the handles' data, end to end.
// Its pipeline has jq make an array of them, since the host only concatenates (R1).
func (a *admission) parseJoin(handles []openHandle) (parsed, error) {
	result := a.ownParsed()
	var data, chains, sizes []byte
	var failure words.Phrase
	for _, h := range handles {
		part, err := h.loadWhole()
		if err != nil {
			return parsed{}, err
		}
		if len(data)+len(part.text.Bytes()) > jsonrpc.MaxMessage {
			return parsed{}, invalid.Because(words.Of("together the handles hold over 32 MiB; narrow each one first"))
		}
		if part.failed() {
			failure = part.Failure
		}
		result.keep(part)
		result.leads = append(result.leads, part.block())
		data = append(data, part.text.Bytes()...)
		chains = fmt.Appendln(chains, part.chain.Key())
		if len(sizes) > 0 {
			sizes = append(sizes, ',')
		}
		sizes = strconv.AppendInt(sizes, int64(len(part.text.Bytes())), 10)
	}
	text := clearance.NewText(data)
	chain := clearance.Chain{
		Source: a.envelope.Source(), Origin: a.origin, Prior: clearance.Sum(chains), Input: text.Digest(),
	}
	c := newContent(wire.Part{Piped: true}, ref{Span: clearance.Whole(text), Chain: chain, Failure: failure}, text)
	c.unstored = true
	result.contents = []*content{c}
	result.pipeline = []guestCall{{"jq", fmt.Sprintf(`{"parts":"%s","query":"."}`, sizes)}}
	return result, nil
}

// handleArguments reads a tool call's handle and handles. Some clients send a list as a string.
func handleArguments(arguments rawjson.Value) (handle string, handles []string) {
	for _, name := range []string{"handle", "handles"} {
		v := arguments.Get(name)
		list, _ := rawjson.Parse(v.Content())
		switch {
		case list.Kind() == rawjson.Array:
			for element := range list.Elements() {
				handles = append(handles, element.Str())
			}
		case name == "handle":
			handle = v.Str()
		case v.Str() != "":
			handles = append(handles, v.Str())
		}
	}
	return handle, handles
}
