// Package model talks to the quarantined model: an OpenAI-compatible endpoint, or an MCP client's sampling.
// It reads only the envelope of a reply. No failure quotes the model or its endpoint (R10).
package model

import (
	"context"
	"os"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
)

// Limits in bytes.
const (
	MaxInput = 1 << 20
	maxReply = 1 << 20
)

// MaxOutages is how many requests in a row may find the model out of order before the rest are given up.
const MaxOutages = 16

// Reply is what came back for one item: text, or a failure.
type Reply struct {
	Text    []byte // untrusted
	Model   string // as a sampling client names it
	Failure words.Phrase
	// Outage says that the failure is the model's own, and has nothing to do with the item.
	Outage bool
}

// The failures that an item can cause.
var (
	TooLong  = words.Of("the input is too long for the model; select less of it with each")
	cutShort = words.Of("the model's reply was cut short; ask again, or use a model that answers briefly")
	noText   = words.Of("the model declined, or its reply held no text")
)

func outage(failure words.Phrase) Reply { return Reply{Failure: failure, Outage: true} }

// textOf returns a message's content, which is a string, a block or a list of blocks.
func textOf(content rawjson.Value) Reply {
	var text []byte
	if content.Kind() == rawjson.String {
		text = content.Text()
	}
	text = append(text, content.Get("text").Text()...)
	for block := range content.Elements() {
		text = append(text, block.Get("text").Text()...)
	}
	if len(text) == 0 || len(text) > maxReply {
		return Reply{Failure: noText}
	}
	return Reply{Text: text}
}

// Sampled reads the result of a client's sampling. An empty one stands for a client that gave none.
func Sampled(result []byte) Reply {
	v, err := rawjson.ParseLoose(result)
	if err != nil || !v.Get("content").Exists() {
		return outage(words.Of("the client declined to ask its model, failed, or did not answer in time"))
	}
	reply := textOf(v.Get("content"))
	if v.Get("stopReason").Str() == "maxTokens" {
		reply = Reply{Failure: cutShort}
	}
	reply.Model = words.Name(v.Get("model").Str()).String()
	return reply
}

// Waiter is whoever waits for a call that may ask the model. It is called by the goroutine that makes that call.
type Waiter struct {
	// Progress, if set, hears how many items are done, of how many.
	Progress func(done, total int)
	// Getenv, if set, reads the environment of the process that made the call, which may not be this one.
	Getenv func(name string) string
}

type waiterKey struct{}

// WithWaiter returns a context for a call that w waits for.
func WithWaiter(ctx context.Context, w Waiter) context.Context {
	return context.WithValue(ctx, waiterKey{}, w)
}

// WaiterOf returns the waiter that ctx carries, with both its functions set.
func WaiterOf(ctx context.Context) Waiter {
	w, _ := ctx.Value(waiterKey{}).(Waiter)
	if w.Progress == nil {
		w.Progress = func(int, int) {}
	}
	if w.Getenv == nil {
		w.Getenv = os.Getenv
	}
	return w
}
