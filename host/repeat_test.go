package host_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/guests"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/internal/state"
)

// twice performs an operation as a client does whose first reply was lost, and fails if the second try adds a record.
func twice[In, Out any](t *testing.T, h *host.Host, method func(context.Context, In) (Out, error), in In) Out {
	t.Helper()
	operation := state.NewOperation()
	_, err := method(state.WithOperation(t.Context(), operation), in)
	hosttest.Must(t, err)
	operation.Repeat = true
	last := h.LastRecord()
	out, err := method(state.WithOperation(t.Context(), operation), in)
	if err != nil || h.LastRecord() != last {
		t.Fatalf("repeating %+v added %d records: %v", in, h.LastRecord()-last, err)
	}
	return out
}

func returningNothing[In any](method func(context.Context, In) error) func(context.Context, In) (struct{}, error) {
	return func(ctx context.Context, in In) (struct{}, error) { return struct{}{}, method(ctx, in) }
}

func TestARepeatedOperationTakesEffectOnce(t *testing.T) {
	t.Parallel()
	h, who := hosttest.Open(t, ""), host.Caller{Context: "c"}
	read := twice(t, h, h.Admit, host.AdmitRequest{Caller: who, Content: []byte("words")})
	if step := twice(t, h, h.Observe, host.Observation{Caller: who, Text: "a thought"}); step != (host.Observed{
		Seq: h.LastRecord(), Context: "c",
	}) {
		t.Errorf("got %+v", step)
	}
	write := host.GateRequest{Caller: who, Server: "s", Tool: "put"}
	twice(
		t,
		h,
		returningNothing(h.Decide),
		host.Decision{ID: twice(t, h, h.Gate, write).Approval, Answer: clearance.Once},
	)
	allowed := twice(t, h, h.Gate, write)
	if again := twice(t, h, h.Gate, write); allowed.Decision != host.Allow || again.Decision != host.Held {
		t.Errorf("once gave %+v, and then %+v", allowed, again)
	}
	result := host.AdmitRequest{Caller: who, Source: "s/put", Call: allowed.Call}
	twice(t, h, h.Admit, result)
	if _, err := h.Admit(state.WithOperation(t.Context(), state.NewOperation()), result); !errors.Is(err,
		host.ErrInvalid) {
		t.Errorf("another operation took up the same call: %v", err)
	}

	native := host.NativeCall{Agent: host.Agent{Caller: who, Sub: "child"}, Use: "1", Server: "client", Tool: "Bash"}
	twice(t, h, h.GateNative, native)
	twice(t, h, h.EndNative, host.NativeResult{Call: native, Outside: true, Content: []byte("output")})
	twice(t, h, returningNothing(h.HandBack), host.Handback{Agent: native.Agent, Text: []byte("a report")})
	twice(t, h, h.Revoke, host.Revocation{Call: read.Call})
	twice(t, h, returningNothing(h.Reset), host.Reset{All: true})

	sealed := host.Caller{Context: "sealed", Posture: clearance.Sealed}
	handle := hosttest.Handles(twice(t, h, h.Admit, host.AdmitRequest{Caller: sealed, Content: []byte("7")}).Text())[0]
	for range 4 { // which the budget covers exactly
		derive := host.DeriveRequest{
			Caller: sealed,
			Handle: handle,
			Guest:  "jq",
			Args:   []byte(`{"query":"."}`),
			Schema: []byte(`{"type":"integer"}`),
		}
		if got := twice(t, h, h.Derive, derive).Text(); got != "7" {
			t.Errorf("got %s", got)
		}
	}
}

func TestARepeatedListingIsStillAFirstSight(t *testing.T) {
	t.Parallel()
	h, peer := hosttest.Open(t, ""), wirePeer("c", "")
	for _, page := range [][2]string{
		{`{}`, `{"tools":[{"name":"a"}],"nextCursor":"2"}`}, {`{"cursor":"2"}`, `{"tools":[{"name":"b"}]}`},
	} {
		d := twice(
			t,
			h,
			h.Send,
			host.Outgoing{Peer: peer, Data: []byte(`{"id":1,"method":"tools/list","params":` + page[0] + `}`)},
		)
		reply := host.Incoming{Peer: peer, Call: d.Call, Reply: true, Data: []byte(`{"id":1,"result":` + page[1] + `}`)}
		if out := twice(t, h, h.Receive, reply); out.HeldBack || !d.Forward {
			t.Errorf("got %+v", out)
		}
	}
}

func TestARepeatedResultHidesNoLaterAddress(t *testing.T) {
	t.Parallel()
	h, who, operation := hosttest.Open(t, ""), host.Caller{Context: "c"}, state.NewOperation()
	show := func(ctx context.Context, url string) {
		_, err := h.Admit(ctx, host.AdmitRequest{Caller: who, Content: []byte(url)})
		hosttest.Must(t, err)
	}
	visit := func(url string) {
		arguments := []byte(`{"url":"` + url + `"}`)
		request := host.GateRequest{Caller: who, Server: "s", Tool: "get", ReadOnly: true, Arguments: arguments}
		if d, err := h.Gate(t.Context(), request); d.Decision != host.Allow {
			t.Errorf("%s: got %+v, %v", url, d, err)
		}
	}
	show(state.WithOperation(t.Context(), operation), "https://a.example/")
	visit("https://a.example/")
	show(t.Context(), "https://b.example/")
	operation.Repeat = true
	show(state.WithOperation(t.Context(), operation), "https://a.example/")
	visit("https://b.example/")
}

func TestAFailureOfNormalizeIsNotBlamedOnTheModelsGuest(t *testing.T) {
	t.Parallel()
	h, who := hosttest.Open(t, ""), host.Caller{Context: "c", Posture: clearance.Strict}
	source, err := h.Admit(t.Context(), host.AdmitRequest{Caller: who, Content: []byte(`"words"`)})
	hosttest.Must(t, err)
	normalizer, _ := guests.Module(clearance.Normalizer)
	_, err = h.Revoke(t.Context(), host.Revocation{Module: clearance.Sum(normalizer)})
	hosttest.Must(t, errors.Join(err, h.Reset(t.Context(), host.Reset{Context: "c", Posture: clearance.Frame})))
	got, err := h.Derive(t.Context(), host.DeriveRequest{
		Caller: host.Caller{Context: "c"}, Handle: hosttest.Handles(source.Text())[0],
		Guest: "jq", Args: []byte(`{"query":"."}`),
	})
	if err != nil || !strings.Contains(got.Text(), "revoked") || strings.Contains(got.Text(), "jq failed") {
		t.Errorf("got %s, %v", got.Text(), err)
	}
}
