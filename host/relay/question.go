package relay

import (
	"context"
	"crypto/rand"
	"strings"

	"quarantine.example/quarantine/clearance/rawjson"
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
	id, answer := r.questionPrefix()+rand.Text()+`"`, make(chan []byte, 1)
	r.mu.Lock()
	gone := r.clientEOF
	if !gone {
		r.questions[jsonrpc.Key(id)] = answer
	}
	r.mu.Unlock()
	if gone {
		return q.Respond(rawjson.Value{})
	}
	c.tell(Message{Data: q.Form.Request(id), Method: wire.Elicit, ID: id})
	select {
	case data := <-answer:
		reply, _ := rawjson.Parse(data)
		return q.Respond(reply.Get("result"))
	case <-ctx.Done():
	case <-r.serverGone:
	}
	r.takeAnswer(id, nil)
	r.Deliver(Message{Data: admit.Cancellation(id), Method: jsonrpc.Cancelled})
	return nil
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
