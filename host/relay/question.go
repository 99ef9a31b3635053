package relay

import (
	"context"
	"crypto/rand"
	"strings"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/internal/admit"
	"quarantine.example/quarantine/host/internal/gate"
	"quarantine.example/quarantine/host/internal/jsonrpc"
	"quarantine.example/quarantine/host/internal/wire"
)

// questionPrefix starts the ids of the relay's own requests. Its name tells them from those of
// a server that is another relay. The rest of an id is random, so a server cannot use or cancel one.
func (r *Relay) questionPrefix() string { return `"quarantine-` + r.name + "-" }

// ask puts a question to the person through the client. It returns nil if the call ends first.
func (r *Relay) ask(ctx context.Context, c *call, q gate.Question) *gate.Response {
	data, ended := r.requestOfClient(ctx, c, wire.Elicit, q.Form.Request)
	if ended {
		return nil
	}
	response, _ := rawjson.Parse(data)
	return q.Respond(response.Get("result"))
}

// requestOfClient sends a request of the host's own, and returns its response. A client that has gone gives none.
func (r *Relay) requestOfClient(
	ctx context.Context, c *call, method string, request func(id string) host.Released,
) (response []byte, ended bool) {
	if ctx.Err() != nil {
		return nil, true
	}
	id, answer := r.questionPrefix()+rand.Text()+`"`, make(chan []byte, 1)
	r.mu.Lock()
	gone := r.clientEOF
	if !gone {
		r.questions[jsonrpc.Key(id)] = answer
	}
	r.mu.Unlock()
	if gone {
		return nil, false
	}
	c.tell(Message{Data: request(id), Method: method, ID: id})
	select {
	case response = <-answer:
		return response, false
	case <-ctx.Done():
	case <-r.serverGone:
	}
	r.takeAnswer(id, nil)
	r.Deliver(Message{Data: admit.Cancellation(id), Method: jsonrpc.Cancelled})
	return nil, true
}

// takeAnswer passes a client's response to the question that waits for it. It reports
// whether the id is of this relay's making: no server may see that answer, even a late one.
func (r *Relay) takeAnswer(id string, data []byte) bool {
	key := jsonrpc.Key(id)
	r.mu.Lock()
	defer r.mu.Unlock()
	if answer := r.questions[key]; answer != nil {
		delete(r.questions, key)
		answer <- data
	}
	return strings.HasPrefix(key, r.questionPrefix())
}
