package host

import (
	"context"
	"errors"
	"mime"
	"slices"
	"strconv"
	"strings"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/internal/fetch"
	"quarantine.example/quarantine/host/internal/wire"
)

// The host's own tools, and the name that it goes by as their server.
const (
	ownServer  = "quarantine"
	readTool   = wire.OwnPrefix + "read"
	deriveTool = wire.OwnPrefix + "derive"
	fetchTool  = wire.OwnPrefix + "fetch"
)

// ToolSet says which of the host's own tools a connection offers.
type ToolSet int

// The sets.
const (
	NoTools     ToolSet = iota
	HandleTools         // quarantine_read and quarantine_derive
	AllTools            // and quarantine_fetch
)

func (s ToolSet) has(tool string) bool {
	return s >= HandleTools && (tool == readTool || tool == deriveTool) || s == AllTools && tool == fetchTool
}

// Every word here is in the model's context for the whole conversation.
const (
	readDefinition = `{"name":"` + readTool + `","description":"Read a page of the text behind a qh_ handle.",` +
		`"inputSchema":{"type":"object","properties":{"handle":{"type":"string"},"page":{"type":"integer","minimum":1}},"required":["handle"]},` +
		`"annotations":{"readOnlyHint":true,"openWorldHint":false}}`
	deriveDescription = `Run a sandboxed guest on the data behind a qh_ handle. Guests and their args: jq {query}, regex {pattern, first}, html (to Markdown), csv (to JSON). ` +
		`Output that fits a bounded schema is shown even where text is withheld: boolean, integer, number, enum, string with format date, date-time or uuid, ` +
		`and objects and arrays (with maxItems) of those. Schemas share 256 bits per source; an integer takes 64 unless it has minimum and maximum.`
	deriveSchema = `"inputSchema":{"type":"object","properties":{"handle":{"type":"string"},"guest":{"type":"string"},"args":{"type":"object"},"schema":{"type":"object"}},"required":["handle","guest"]},` +
		`"annotations":{"readOnlyHint":true,"openWorldHint":false}}`
	fetchDefinition = `{"name":"` + fetchTool + `","description":"Fetch a public web page as Markdown.",` +
		`"inputSchema":{"type":"object","properties":{"url":{"type":"string"}},"required":["url"]},` +
		`"annotations":{"readOnlyHint":true,"openWorldHint":true}}`
)

// definitions returns the set's definitions, comma-separated, if method is one that lists them or announces them.
func (s ToolSet) definitions(p *clearance.Policy, method string) []byte {
	if s == NoTools || method != wire.ListTools && method != wire.Initialize && method != wire.Discover {
		return nil
	}
	description := deriveDescription
	if custom := guestNames(p); len(p.Guests) > 0 {
		description += " Custom guests: " + strings.Join(custom[len(custom)-len(p.Guests):], ", ") + "."
	}
	all := append(rawjson.AppendString([]byte(readDefinition+`,{"name":"`+deriveTool+`","description":`), description), ","+deriveSchema...)
	if s == AllTools {
		all = append(all, ","+fetchDefinition...)
	}
	return all
}

// ownTool answers a call to one of the host's own tools.
func (h *Host) ownTool(ctx context.Context, call Call, q proposal) (Dispatch, error) {
	var a *admission
	var d *wire.Draft
	var err error
	switch handle := q.arguments.Get("handle").Str(); q.tool {
	case readTool:
		page := 1
		if given := q.arguments.Get("page"); given.Exists() && given.Kind() != rawjson.Null {
			if page, err = strconv.Atoi(string(given.Content())); err != nil || page == 0 {
				page = -1
			}
		}
		a, d, err = h.read(ctx, ReadRequest{q.caller, handle, page})
	case deriveTool: // Content, because some clients send an object as a string
		a, d, err = h.derive(ctx, DeriveRequest{q.caller, handle, q.arguments.Get("guest").Str(), q.arguments.Get("args").Content(), q.arguments.Get("schema").Content()})
	default:
		a, d, err = h.fetch(ctx, call, q.arguments.Get("url").Str())
	}
	if cause := err; errors.Is(cause, ErrInvalid) { // the model can act on it
		envelope := call.Envelope
		if envelope.Call == "" {
			envelope = clearance.Envelope{Server: ownServer, Method: q.tool}
		}
		if a, err = h.admit(ctx, q.caller, envelope); err == nil {
			a.result.Taint, d = clearance.Trusted, wire.Own(false)
			a.refuse(cause.Error())
			d.IsError, d.Extra = true, append(d.Extra, a.framer.Say("%s did nothing: %v.", q.tool, cause))
		}
	}
	if err == nil {
		err = a.commit(d)
	}
	if err != nil {
		return Dispatch{}, err
	}
	d.Modern = call.Modern
	reply, err := a.encodeReply(call, d, false, nil)
	return Dispatch{Data: reply}, err
}

// fetch gets a page that the gate has let through. It is the one source of witnessed text (R2).
func (h *Host) fetch(ctx context.Context, call Call, url string) (*admission, *wire.Draft, error) {
	a, err := h.admit(ctx, call.Caller, call.Envelope)
	if err != nil {
		return nil, nil, err
	}
	page, err := fetch.Get(ctx, url, fetch.Options{Allow: func(origin string) bool { return slices.Contains(a.policy.AllowURLs, origin) }})
	if err != nil {
		return nil, nil, invalidError{err}
	}
	kind, params, _ := mime.ParseMediaType(page.ContentType)
	markup := kind == "" || kind == "text/html" || kind == "application/xhtml+xml"
	if !markup && !strings.HasPrefix(kind, "text/") && !strings.HasSuffix(kind, "json") && !strings.HasSuffix(kind, "xml") {
		return nil, nil, invalid("the page is not HTML or text; fetch another")
	}
	a.result.Origin, a.result.Taint = clearance.Witnessed, clearance.Untrusted
	a.inherit(call.Lineage)
	// The header is a stranger's, and arguments go into the log.
	contentType := "text/plain"
	if markup {
		contentType = "text/html"
	}
	if charset := params["charset"]; charset != "" {
		contentType += "; charset=" + clearance.SafeName(charset)
	}
	args := append(rawjson.AppendString([]byte(`{"charset":`), contentType), `,"base":`...)
	args = append(rawjson.AppendString(args, page.URL), `,"plain":`+strconv.FormatBool(!markup)+"}"...)
	d, c := a.takeText(page.Body)
	a.transform(c, "html", string(args))
	a.release([]*content{c})
	if a.result.Verdict == clearance.Framed {
		a.show(c.original.Bytes()) // the host chose this guest, so the links are the page's own
	}
	d.IsError = page.Status >= 400
	if d.IsError {
		d.Extra = append(d.Extra, a.framer.Say("The site answered with HTTP status %d.", page.Status))
	}
	return a, d, nil
}
