package httpapi

import (
	"bytes"
	"net/http"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/internal/wire"
	"quarantine.example/quarantine/host/relay"
)

// serveStateless answers a message of the 2026-07-28 era, through a relay of its own.
func (s *server) serveStateless(x *exchange, b *backend, m message) error {
	if m.method == "" {
		return badRequest("a response belongs to a session; a stateless client answers by sending its request again, with inputResponses")
	} else if m.id == "" { // this era has no notification that a server needs over HTTP
		x.w.WriteHeader(http.StatusAccepted)
		return nil
	}
	if m.meta(mcp.MetaKeyProtocolVersion).Kind() != rawjson.String || m.meta(mcp.MetaKeyClientCapabilities).Kind() != rawjson.Object {
		return badRequest("the request's _meta needs %s and %s", mcp.MetaKeyProtocolVersion, mcp.MetaKeyClientCapabilities).answering(m.id, mcp.INVALID_PARAMS)
	}
	if err := b.headers.Check(x.request.Header, m.Raw()); err != nil {
		return badRequest("%v", err).answering(m.id, mcp.HEADER_MISMATCH)
	}
	switch m.method {
	case wire.Initialize, string(mcp.MethodSetLogLevel), wire.Subscribe, wire.Unsubscribe: // a server of both eras would change for every client
		return refusal(http.StatusNotFound, "%s belongs to a session; send initialize with no protocol version in _meta to start one", m.method).answering(m.id, mcp.METHOD_NOT_FOUND)
	}
	var r *relay.Relay
	peer := b.peer
	peer.Caller, x.waiting = x.caller, 1
	r, err := relay.New(relay.Config{Guard: s.guard, Peer: peer, Dial: b.shared.Dial, Log: s.Log, Deliver: func(out relay.Message) {
		if out.Final {
			if m.method == wire.ListTools {
				b.headers.Learn(out.Data)
			}
			x.reply(statusOf(m.id, out.Data), out.Data)
		} else if id := gjson.GetBytes(out.Data, "id"); id.Exists() {
			r.Handle(wire.Failure(id.Raw, mcp.INVALID_REQUEST, "a stateless client takes no requests; return inputRequests instead"))
		} else {
			x.tell(out.Data)
		}
	}})
	if err != nil {
		return refusal(http.StatusServiceUnavailable, "the server is being restarted; try again").answering(m.id, mcp.INTERNAL_ERROR)
	}
	defer r.Kill()
	r.Handle(m.Raw())
	if m.method == wire.Listen { // it would only hold up a shutdown
		x.wait(s.stopping.Done())
	} else {
		x.wait(nil)
	}
	if x.waiting > 0 { // in this era, a client cancels by leaving
		r.Handle(wire.Message("", wire.Cancelled, "params", []byte(`{"requestId":`+m.id+`}`)))
	}
	return nil
}

// statusOf returns the HTTP status that the stateless era gives a reply.
func statusOf(id string, reply []byte) int {
	if bytes.HasPrefix(reply, wire.Envelope(nil, id, "", "result")) { // so that a long one is not searched
		return http.StatusOK
	}
	switch gjson.GetBytes(reply, "error.code").Int() {
	case mcp.METHOD_NOT_FOUND:
		return http.StatusNotFound
	case mcp.HEADER_MISMATCH, mcp.MISSING_REQUIRED_CLIENT_CAPABILITY, mcp.UNSUPPORTED_PROTOCOL_VERSION:
		return http.StatusBadRequest
	}
	return http.StatusOK
}
