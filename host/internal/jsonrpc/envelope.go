// Package jsonrpc is the one reader of JSON-RPC envelopes and ids.
package jsonrpc

import (
	"strings"
	"unsafe"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"quarantine.example/quarantine/clearance/rawjson"
)

// MaxMessage is the size of the largest message that is carried, in bytes.
const MaxMessage = 32 << 20

// The methods that routing depends on.
const (
	Initialize  = "initialize"
	Initialized = "notifications/initialized"
	Cancelled   = "notifications/cancelled"
	Progress    = "notifications/progress"
	Listen      = "subscriptions/listen"
)

// MetaContext is the name in _meta by which a request chooses its context.
const MetaContext = "quarantine/context"

// Value is a place in a message. It points into the message, so a string that is kept must be cloned.
type Value = gjson.Result

// The types of a [Value] that callers ask for.
const (
	String = gjson.String
	Number = gjson.Number
)

// View reads data in place.
func View(data []byte) Value { return gjson.Parse(unsafe.String(unsafe.SliceData(data), len(data))) }

// Envelope is the members of a message that say what it is and where it goes.
type Envelope struct {
	ID, Method, Params, Result, Error Value

	Versioned bool // it has a jsonrpc member
	Extras    bool // it has a member that JSON-RPC does not define
	// Ambiguous is set when a member is repeated or in another letter case, so that a peer might not read what we read.
	Ambiguous bool
}

// Route is an envelope, and the members of its params that tie it to other messages.
type Route struct {
	Envelope
	Name, URI, Task Value // of a request
	RequestID       Value // of a cancellation
	ProgressToken   Value // of a progress notification
	OfferedToken    Value // that a request offers for its progress
	Subscription    Value // the request that it belongs to, in the stateless era
	Version         Value // set on requests of that era
	Capabilities    Value // likewise
	Context         Value // that a request names for itself
}

// Of returns the envelope of a message that has been parsed strictly.
func Of(root rawjson.Value) (e Envelope) {
	for name, value := range root.Members() {
		e.take(View(name.Raw()).Str, View(value.Raw()))
	}
	return e
}

// maxClosingResult is more than the size of the result that ends a subscription, the only one that names it.
const maxClosingResult = 64 << 10

// Read returns enough of a message to route it. It is lenient, so that even a
// broken message finds its call; the host then parses it strictly.
func Read(data []byte) *Route { return read(View(data)) }

func read(message Value) *Route {
	e := new(Route)
	eachMember(message, e.take)
	var meta Value
	e.pick(e.Params, member{"_meta", &meta},
		member{"requestId", &e.RequestID}, member{"progressToken", &e.ProgressToken},
		member{"name", &e.Name}, member{"uri", &e.URI}, member{"task", &e.Task})
	if len(e.Result.Raw) < maxClosingResult && strings.Contains(e.Result.Raw, "subscriptionId") {
		e.pick(e.Result, member{"_meta", &meta})
	}
	e.pick(meta, member{"progressToken", &e.OfferedToken}, member{mcp.MetaKeySubscriptionID, &e.Subscription},
		member{mcp.MetaKeyProtocolVersion, &e.Version}, member{mcp.MetaKeyClientCapabilities, &e.Capabilities},
		member{MetaContext, &e.Context})
	return e
}

func eachMember(object Value, f func(name string, value Value)) {
	if !object.IsObject() {
		return
	}
	for name, value := range object.ForEach {
		f(name.Str, value)
	}
}

func (e *Envelope) take(name string, value Value) {
	known := e.match(name, value, member{"id", &e.ID}, member{"method", &e.Method},
		member{"params", &e.Params}, member{"result", &e.Result}, member{"error", &e.Error})
	if name == "jsonrpc" {
		e.Versioned = true
	} else if !known {
		e.Extras = true
	}
}

type member struct {
	name  string
	value *Value
}

func (e *Envelope) pick(object Value, members ...member) {
	eachMember(object, func(name string, value Value) { e.match(name, value, members...) })
}

// match gives value to the member of this name, and reports whether there is one.
func (e *Envelope) match(name string, value Value, members ...member) bool {
	for _, m := range members {
		if !strings.EqualFold(name, m.name) {
			continue
		}
		if name != m.name || m.value.Exists() {
			e.Ambiguous = true
		} else {
			*m.value = value
		}
		return name == m.name
	}
	return false
}

// ExpectsReply reports whether a message with this method is a request, and not a notification.
func ExpectsReply(method string) bool { return !strings.HasPrefix(method, "notifications/") }

// IsRequest reports whether the message names a method and has an id.
func (e *Envelope) IsRequest() bool { return e.Method.Exists() && Key(e.ID.Raw) != "" }

// IsReply reports whether the message has an id and names no method.
func (e *Envelope) IsReply() bool { return !e.Method.Exists() && Key(e.ID.Raw) != "" }

// Answers reports whether the message has a result or an error.
func (e *Envelope) Answers() bool { return e.Result.Exists() || e.Error.Exists() }

// Kind is what a client's message is.
type Kind int

// The kinds.
const (
	Invalid Kind = iota // such as a request with no id, which would pass the gate unseen
	Request
	Notification
	Response
)

// Kind says what the message is.
func (e *Envelope) Kind() Kind {
	switch {
	case e.IsRequest():
		return Request
	case e.Method.Exists() && !ExpectsReply(e.Method.Str):
		return Notification
	case !e.Method.Exists() && e.Answers():
		return Response
	}
	return Invalid
}
