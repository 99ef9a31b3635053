package jsonrpc

import (
	"bytes"
	"slices"
	"strconv"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
)

// Begin starts a message, up to where the value of member goes. The caller
// appends that value and a closing brace. id is JSON, or empty.
func Begin(dst []byte, id, method, member string) []byte {
	dst = append(dst, `{"jsonrpc":"2.0"`...)
	if id != "" {
		dst = append(dst, `,"id":`+id...)
	}
	if method != "" {
		dst = append(dst, `,"method":`...)
		dst = rawjson.AppendString(dst, method)
	}
	return rawjson.AppendName(dst, member)
}

// Message returns a whole message.
func Message(id, method, member string, value []byte) []byte {
	return slices.Concat(Begin(nil, id, method, member), value, []byte("}"))
}

// Failure returns the error that answers the request with this id.
func Failure(id string, code int, text words.Phrase) []byte {
	if id = UsableID(id); id == "" {
		id = "null"
	}
	failure := rawjson.AppendString([]byte(`{"code":`+strconv.Itoa(code)+`,"message":`), text.String())
	return Message(id, "", "error", append(failure, '}'))
}

// Cancellation returns the notification that cancels the request with this id.
func Cancellation(id string) []byte {
	return Message("", Cancelled, "params", []byte(`{"requestId":`+UsableID(id)+`}`))
}

// Edit replaces one value of a message.
type Edit struct {
	At   Value
	With string
}

// Splice returns a copy of data that differs only in the edited values. Edits of absent values are left out.
func Splice(data []byte, edits ...Edit) []byte {
	slices.SortFunc(edits, func(a, b Edit) int { return a.At.Index - b.At.Index })
	parts, from := make([][]byte, 0, 2*len(edits)+1), 0
	for _, e := range edits {
		if e.At.Raw != "" {
			parts = append(parts, data[from:e.At.Index], []byte(e.With))
			from = e.At.Index + len(e.At.Raw)
		}
	}
	return bytes.Join(append(parts, data[from:]), nil)
}

// Renames returns the edits that give the id to, in a server's message, to each mention of the request with this key.
func (e *Route) Renames(key, to string) (edits []Edit) {
	mentions := []Value{e.Subscription, e.RequestID}
	if e.IsReply() {
		mentions = append(mentions, e.ID)
	}
	for _, v := range mentions {
		if Key(v.Raw) == key {
			edits = append(edits, Edit{v, to})
		}
	}
	return edits
}
