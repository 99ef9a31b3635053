package telemetry

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
)

// Arrival is an MCP client's request as it reaches the host.
type Arrival struct {
	Account clearance.Account
	Server  string
	Method  string
	Params  rawjson.Value
	Parent  Parent // that its transport names
}

// Request follows an MCP request to its reply, as a server span and, once it is forwarded, a client span.
//
// The host holds both, since a relay may be another process, with another environment. They are the one thing
// that it keeps in memory meanwhile, and a restart loses only them.
type Request struct {
	t                         *Telemetry
	principal, server, method string
	passesContext             bool

	serverSpan, clientSpan      trace.Span
	arrived, forwarded, replied time.Time

	// The stages fill these in.
	call, target string
	decision     Decision
	failure      failure
}

type requestKey struct{}

func requestOf(ctx context.Context) *Request {
	r, _ := ctx.Value(requestKey{}).(*Request)
	return r
}

func (r *Request) within(ctx context.Context) context.Context {
	return context.WithValue(trace.ContextWithSpan(ctx, r.serverSpan), requestKey{}, r)
}

// Request starts the server span of an MCP request. Its parent is the span that _meta names,
// or else the transport's or ctx's. If there are both, it links to the latter.
func (t *Telemetry) Request(ctx context.Context, a Arrival) (context.Context, *Request) {
	if t == nil {
		return ctx, nil
	}
	r := &Request{
		t: t, principal: a.Account.PrincipalName(), server: a.Server, method: knownMethod(a.Method),
		passesContext: t.propagates && takesMeta(a.Params), arrived: time.Now(),
	}
	var links []trace.Link
	if t.propagates {
		ambient := a.Parent.continuedIn(ctx)
		ctx = parentInMeta(a.Params.Get("_meta")).continuedIn(ambient)
		link := trace.LinkFromContext(ambient)
		if link.SpanContext.IsValid() && link.SpanContext.SpanID() != trace.SpanContextFromContext(ctx).SpanID() {
			links = append(links, link)
		}
	}
	_, r.serverSpan = t.tracer.Start(ctx, r.method, trace.WithSpanKind(trace.SpanKindServer),
		trace.WithTimestamp(r.arrived), trace.WithLinks(links...))
	return r.within(ctx), r
}

// CallsOwnTool names the host's own tool that answers r. The gate names any other.
func (r *Request) CallsOwnTool(name string) {
	if r != nil {
		r.target = name
	}
}

// Forward starts the client span. It returns the members of _meta that make it the parent of the server's work.
func (r *Request) Forward(ctx context.Context) []rawjson.Member {
	if r == nil {
		return nil
	}
	r.forwarded = time.Now()
	_, r.clientSpan = r.t.tracer.Start(ctx, r.name(), trace.WithSpanKind(trace.SpanKindClient),
		trace.WithTimestamp(r.forwarded))
	if !r.passesContext || !r.clientSpan.SpanContext().IsValid() {
		return nil
	}
	return asParent(r.clientSpan).asMeta()
}

// Link is what a relay carries from a request to its reply. The zero value is that of no request.
type Link struct {
	Call   string `json:"call,omitzero"`
	Parent Parent `json:"parent,omitzero"` // the server span, which outlasts a restart only as this
}

// Link returns what finds r again.
func (r *Request) Link() Link {
	if r == nil {
		return Link{}
	}
	return Link{r.call, asParent(r.serverSpan)}
}

// A relay that is killed never says what became of its calls, so these bound the wait.
const (
	maxWaiting = 10_000
	maxWait    = time.Hour
)

// Dispatched ends r, unless it is forwarded. Then it waits for [Telemetry.Reply] or [Telemetry.Abandon].
func (r *Request) Dispatched(err error) {
	if r == nil {
		return
	}
	if err != nil || r.clientSpan == nil {
		r.End(err)
		return
	}
	r.t.mu.Lock()
	defer r.t.mu.Unlock()
	r.t.waiting[r.call].endAs(noReply) // an earlier try of the same operation
	if len(r.t.waiting) < maxWaiting {
		r.t.waiting[r.call] = r
	} else {
		delete(r.t.waiting, r.call)
		r.endAs(noReply)
	}
}

func (t *Telemetry) take(l Link) *Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.waiting[l.Call]
	delete(t.waiting, l.Call)
	return r
}

// Reply returns the context in which to admit a server's message that belongs to the request of l.
// If the message is final, it returns that request too, for the caller to end.
func (t *Telemetry) Reply(ctx context.Context, l Link, final bool) (context.Context, *Request) {
	if t == nil {
		return ctx, nil
	}
	if final {
		if r := t.take(l); r != nil {
			r.replied = time.Now()
			return r.within(ctx), r
		}
	}
	return l.Parent.continuedIn(ctx), nil
}

// Abandon ends the request of l, whose reply will not be admitted.
func (t *Telemetry) Abandon(l Link) {
	if t != nil {
		t.take(l).endAs(cancelled)
	}
}

// Maintain ends the requests that have waited too long.
func (t *Telemetry) Maintain() {
	if t != nil {
		t.giveUp(maxWait)
	}
}

func (t *Telemetry) giveUp(after time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for call, r := range t.waiting {
		if time.Since(r.forwarded) >= after {
			delete(t.waiting, call)
			r.endAs(noReply)
		}
	}
}

func (r *Request) endAs(f failure) {
	if r != nil {
		r.failure = f
		r.End(nil)
	}
}

// End ends r's spans. err is the host's own failure, if it had one.
func (r *Request) End(err error) {
	if r == nil {
		return
	}
	now := time.Now()
	if r.clientSpan != nil {
		r.endSpan(r.clientSpan, r.t.mcpClient, r.forwarded, cmp.Or(r.replied, now), r.labels(r.failure), r.failure)
	}
	f := cmp.Or(failureOf(err), r.failure)
	labels := appendGiven(r.labels(f), keyDecision, string(r.decision))
	r.serverSpan.SetName(r.name())
	r.endSpan(r.serverSpan, r.t.mcpServer, r.arrived, now, labels, f)
}

func (r *Request) endSpan(
	span trace.Span, duration metric.Float64Histogram, from, to time.Time, labels []attribute.KeyValue, f failure,
) {
	ctx := trace.ContextWithSpan(context.Background(), span) // for an exemplar
	duration.Record(ctx, to.Sub(from).Seconds(), metric.WithAttributes(labels...))
	labels = append(labels, keyPrincipal.String(r.principal))
	span.SetAttributes(appendGiven(labels, keyCall, r.call)...)
	f.mark(span)
	span.End(trace.WithTimestamp(to))
}

func (r *Request) name() string {
	if r.target == "" {
		return r.method
	}
	return r.method + " " + r.target
}

// labels returns the attributes that have few enough values for a metric.
func (r *Request) labels(f failure) []attribute.KeyValue {
	all := append(make([]attribute.KeyValue, 0, 9), keyMethod.String(r.method), keyServer.String(r.server))
	if r.method == callTool {
		all = append(all, keyOperation.String("execute_tool"))
	}
	return f.appendTo(appendTarget(all, r.method, r.target))
}
