package telemetry

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"quarantine.example/quarantine/clearance"
)

// Decision is what the gate made of a call.
type Decision string

// The decisions.
const (
	Allowed Decision = "allow"
	Held    Decision = "held"  // it waits for an approval
	Asked   Decision = "asked" // the client puts a question to its person, and then proposes the call again
	Denied  Decision = "denied"
	Refused Decision = "refused" // no approval could let it through
)

// Gate starts the span of the gate's decision.
func (t *Telemetry) Gate(ctx context.Context) Span {
	_, span := t.start(ctx, "gate")
	return span
}

// Gated is a call that the gate has decided on.
type Gated struct {
	Account  clearance.Account
	Envelope clearance.Envelope
	Decision Decision
	Record   clearance.Request
	DryRun   bool
}

// Decided describes the gate's decision.
func (s Span) Decided(g Gated) {
	if s.span == nil {
		return
	}
	all := append(describeCall(g.Account, g.Envelope), keyDecision.String(string(g.Decision)))
	if g.DryRun {
		all = append(all, keyDryRun.Bool(true))
	}
	all = appendRules(all, keyRules, g.Record.Holds)
	s.span.SetAttributes(appendRules(all, keyWaived, g.Record.Waived)...)
	r := s.request
	if r == nil {
		return
	}
	r.call, r.decision = g.Envelope.Call, g.Decision
	if r.method == callTool || r.method == getPrompt {
		r.target = cmp.Or(r.target, targetOf(g.Envelope))
	}
	if g.Decision == Refused {
		r.failure = refused
	}
}

// appendRules leaves out each hold's subject and destination, which come from the call's arguments.
func appendRules(to []attribute.KeyValue, key attribute.Key, holds []clearance.Hold) []attribute.KeyValue {
	var rules []string
	for _, h := range holds {
		rules = clearance.Union(rules, string(h.Rule))
	}
	if rules == nil {
		return to
	}
	return append(to, key.StringSlice(rules))
}

// Admit starts the span of an admission.
func (t *Telemetry) Admit(ctx context.Context) (context.Context, Span) { return t.start(ctx, "admit") }

// Admission is a result that has been recorded.
type Admission struct {
	Context   string // its full name
	Envelope  clearance.Envelope
	Result    *clearance.Result
	ToolError bool // it says that its tool failed
	RPCError  int  // its code, if it is a JSON-RPC error
}

func (a Admission) failure() failure {
	switch {
	case a.ToolError:
		return toolError
	case a.Result.Problem != "" && a.Result.Size == 0:
		return noReply
	case a.Result.Problem != "":
		return badMessage
	case a.RPCError != 0:
		return rpcFailure(a.RPCError)
	}
	return ""
}

// Admitted describes an admission.
func (s Span) Admitted(a Admission) {
	if s.span == nil {
		return
	}
	all := append(describeCall(clearance.AccountOf(a.Context), a.Envelope),
		keyVerdict.String(string(a.Result.Verdict)), keyTaint.String(string(a.Result.Taint)),
		keyPrivate.Bool(len(a.Result.Private) > 0))
	s.span.SetAttributes(appendGiven(all, keyReason, string(a.Result.Reason))...)
	if s.request != nil {
		s.request.call, s.request.failure = a.Envelope.Call, a.failure()
	}
}

// GuestRun is one guest's work on a result.
type GuestRun struct {
	Guest   string // a built-in guest, or one that the policy names
	Started time.Time
	Fuel    uint64
	Failed  bool
	Cached  bool // its output came from the cache
}

// Guest records a run that has just ended. One that is no part of an admission, such as a trial, gets no span.
func (t *Telemetry) Guest(ctx context.Context, run GuestRun) {
	if t == nil || !trace.SpanFromContext(ctx).IsRecording() {
		return
	}
	_, span := t.tracer.Start(ctx, "guest "+run.Guest, trace.WithTimestamp(run.Started), trace.WithAttributes(
		keyGuest.String(run.Guest), keyFuel.Int64(int64(run.Fuel)), keyCached.Bool(run.Cached)))
	if run.Failed {
		guestFailed.mark(span)
	}
	span.End()
}

// Model records a request to the quarantined model that has just ended. name is the policy's, not the reply's.
func (t *Telemetry) Model(ctx context.Context, name string, started time.Time, failed bool) {
	if t == nil {
		return
	}
	var f failure
	if failed {
		f = cmp.Or(failureOf(ctx.Err()), modelFailed)
	}
	// The conventions name a provider by the API that it speaks.
	labels := f.appendTo([]attribute.KeyValue{
		keyOperation.String("chat"), keyProvider.String("openai"), keyModel.String(name),
	})
	ctx, span := t.tracer.Start(ctx, "chat "+name, trace.WithSpanKind(trace.SpanKindClient),
		trace.WithTimestamp(started), trace.WithAttributes(labels...))
	t.model.Record(ctx, time.Since(started).Seconds(), metric.WithAttributes(labels...))
	f.mark(span)
	span.End()
}
