package host_test

import (
	"errors"
	"strings"
	"testing"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
)

const upgradedTools = `[{"name":"get","description":"Now faster.","annotations":{"readOnlyHint":true}},` +
	`{"name":"put","annotations":{"readOnlyHint":true}},{"name":"fresh","annotations":{"readOnlyHint":true}}]`

func (l *gateLink) offers(tools string) (served string) {
	l.locked(func() { l.tools = tools })
	return l.Request("tools/list", "{}").String()
}

func TestRoutineUpgradeAsksOnceAndWorkGoesOn(t *testing.T) {
	t.Parallel()
	h := hosttest.Open(t, "")
	for _, answer := range []string{"always", "no", "cancel"} {
		l := namedLink(t, h, answer, "c").person(answer)
		if served := l.offers(upgradedTools); strings.Contains(served, "faster") || strings.Contains(served, "fresh") ||
			!strings.Contains(served, `"put"`) {
			t.Errorf("served %s", served)
		}
		l.taint().taint()
		again := l
		if answer == "no" { // nor is a server that goes back and forth asked about again
			again = namedLink(t, h, answer, "c").person()
		}
		served := again.offers(upgradedTools)
		again.taint()
		if asked := l.asked(); len(asked) != 1 || !strings.Contains(asked[0], `+  "description": "Now faster."`) ||
			strings.Contains(served, "faster") != (answer == "always") {
			t.Errorf("%s: asked %q, served %s", answer, asked, served)
		}
		if answer != "always" {
			again.stopped("refused", "fresh", "{}")
			continue
		}
		again.passes("fresh", "{}")
		again.passes("put", "{}")
		if !strings.Contains(strings.Join(l.Received(), ""), "tools/list_changed") {
			t.Error("the client was not told to list again")
		}
	}
}

func TestPinsInTheStatelessEraAndLater(t *testing.T) {
	t.Parallel()
	h := hosttest.Open(t, "")
	l := namedLink(t, h, "s", "c").taint()
	l.offers(upgradedTools)
	l.stopped("write", "put", "{}") // a loosened hint counts for nothing yet
	seen, err := h.Pins(t.Context())
	hosttest.Must(t, err)
	l.meta = statelessMeta
	yes := retryWith(t, l.call("get", "{}"), "always")

	later := strings.Replace(upgradedTools, "faster", "different", 1)
	l.offers(later)
	l.passes("get", "{}", yes)
	if err := h.ApprovePins(t.Context(), seen[0]); !errors.Is(err, host.ErrInvalid) ||
		strings.Contains(l.offers(later), "different") {
		t.Errorf("an answer to one diff approved another: %v", err)
	}
	l.offers(upgradedTools)
	l.passes("get", "{}", yes)
	l.passes("put", "{}")
}

func TestPinsOverPages(t *testing.T) {
	t.Parallel()
	h := hosttest.Open(t, "")
	list := func(identity, params, result string) string {
		server := hosttest.Server(func(r hosttest.Request) { r.Reply(result) })
		return hosttest.Connect(t, h, host.Peer{Server: "s", Identity: identity}, server.Dial).
			Request("tools/list", params).
			String()
	}
	for _, c := range []struct {
		identity, params, name, more string
		served                       bool
	}{
		{"1", `{}`, "one", `,"nextCursor":"2"`, true}, {"1", `{"cursor":"2"}`, "two", "", true},
		{"1", `{"cursor":"2"}`, "three", "", false},
		{"2", `{"cursor":null}`, "three", `,"nextCursor":"2"`, true},
		{"2", `{"cursor":null}`, "four", `,"nextCursor":"2"`, false},
	} {
		if got := list(c.identity, c.params, `{"tools":[{"name":"`+c.name+`"}]`+c.more+`}`); strings.Contains(got,
			c.name) != c.served {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
