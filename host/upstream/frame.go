package upstream

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"
)

const (
	methodInitialize  = "initialize"
	methodInitialized = "notifications/initialized"
	methodCancelled   = "notifications/cancelled"
	methodProgress    = "notifications/progress"
	methodListen      = "subscriptions/listen"
)

// frame locates the members of a message that routing depends on. It points
// into the message, so a string that is kept must be cloned.
type frame struct {
	id, method, params, result, err gjson.Result

	requestID     gjson.Result // of a cancellation
	progress      gjson.Result // the token of a progress notification
	wantsProgress gjson.Result // the token that a request offers
	subscription  gjson.Result
	version       gjson.Result // set on requests of the stateless era

	// ambiguous is set when one of these is repeated or in another letter
	// case, so that the peer might not read what we read.
	ambiguous bool
}

func view(data []byte) gjson.Result {
	return gjson.Parse(unsafe.String(unsafe.SliceData(data), len(data)))
}

func parseFrame(msg gjson.Result) *frame {
	f := new(frame)
	var meta gjson.Result
	f.pick(msg, member{"id", &f.id}, member{"method", &f.method},
		member{"params", &f.params}, member{"result", &f.result}, member{"error", &f.err})
	f.pick(f.params, member{"_meta", &meta}, member{"requestId", &f.requestID}, member{"progressToken", &f.progress})
	// Only the short result that ends a subscription names one.
	if len(f.result.Raw) < chunkSize && strings.Contains(f.result.Raw, "subscriptionId") {
		f.pick(f.result, member{"_meta", &meta})
	}
	f.pick(meta, member{"progressToken", &f.wantsProgress},
		member{mcp.MetaKeySubscriptionID, &f.subscription}, member{mcp.MetaKeyProtocolVersion, &f.version})
	return f
}

type member struct {
	name  string
	value *gjson.Result
}

func (f *frame) pick(object gjson.Result, members ...member) {
	if !object.IsObject() {
		return
	}
	object.ForEach(func(key, value gjson.Result) bool {
		for _, m := range members {
			if key.Str == m.name && !m.value.Exists() {
				*m.value = value
			} else if strings.EqualFold(key.Str, m.name) {
				f.ambiguous = true
			}
		}
		return true
	})
}

func (f *frame) isRequest() bool { return f.method.Exists() && idKey(f.id) != "" }
func (f *frame) isReply() bool   { return !f.method.Exists() && idKey(f.id) != "" }

// each calls f for every message of a batch, or else for data itself.
func each(data []byte, f func(msg gjson.Result)) {
	all := view(data)
	if !all.IsArray() {
		f(all)
		return
	}
	all.ForEach(func(_, msg gjson.Result) bool {
		f(msg)
		return true
	})
}

// split returns the messages of a batch, or else data itself.
func split(data []byte) [][]byte {
	var all [][]byte
	if view(data).IsArray() && validJSON(data) {
		each(data, func(msg gjson.Result) { all = append(all, []byte(msg.Raw)) })
	}
	if len(all) == 0 {
		return [][]byte{data}
	}
	return all
}

// validJSON checks the structure alone. Unlike gjson's, its depth is bounded.
func validJSON(data []byte) bool {
	return jsontext.Value(data).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// idKey gives equal ids the same key, however a peer has spelled them, and ""
// to what is not an id.
func idKey(id gjson.Result) string {
	switch {
	case id.Type == gjson.String:
		return `"` + id.Str
	case id.Type != gjson.Number:
		return ""
	case strings.ContainsAny(id.Raw, ".eE"):
		return strconv.FormatFloat(id.Num, 'f', -1, 64)
	}
	return strings.Clone(id.Raw)
}

// edit replaces one value of a message.
type edit struct {
	at   gjson.Result
	with string
}

// splice returns a copy of data that differs only in the edited values. Edits
// of absent values are left out.
func splice(data []byte, edits ...edit) []byte {
	slices.SortFunc(edits, func(a, b edit) int { return a.at.Index - b.at.Index })
	parts, from := make([][]byte, 0, 2*len(edits)+1), 0
	for _, e := range edits {
		if e.at.Raw != "" {
			parts = append(parts, data[from:e.at.Index], []byte(e.with))
			from = e.at.Index + len(e.at.Raw)
		}
	}
	return bytes.Join(append(parts, data[from:]), nil)
}

// renames returns the edits that give every mention of request from, in a
// message of the server's, the id to.
func (f *frame) renames(from, to string) []edit {
	var edits []edit
	for _, v := range []gjson.Result{f.id, f.subscription, f.requestID} {
		if idKey(v) == from && (v.Index != f.id.Index || f.isReply()) {
			edits = append(edits, edit{v, to})
		}
	}
	return edits
}
