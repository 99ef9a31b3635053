package gate

import (
	"testing"
	"time"

	"github.com/rs/zerolog"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host/internal/state"
)

func gateWith(t *testing.T) (g *Gate, update func(func(*cache.Tx))) {
	t.Helper()
	store, err := cache.Open(t.TempDir(), zerolog.Nop())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return New(&state.State{Store: store}, nil), func(f func(*cache.Tx)) {
		if err := store.Update("", func(tx *cache.Tx) error { f(tx); return nil }); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAHoldWakesOnlyThoseWhoCoverIt(t *testing.T) {
	g, update := gateWith(t)
	for limits, want := range map[[2]string]bool{
		{"", ""}: true, {"app", ""}: true, {"", "u1"}: true, {"app", "u1"}: true,
		{"other", ""}: false, {"", "u2"}: false, {"app", "u2"}: false, {"other", "u1"}: false,
	} {
		woken, stop := g.state.Store.Listen(approvalsTopic(limits[0], limits[1]))
		a := Approval{ID: "a_1", Context: clearance.NewAccount("app", "u1").Qualify("chat")}
		update(func(tx *cache.Tx) { a.settle(tx, Pending) })
		if got := len(woken) > 0; got != want {
			t.Errorf("a waiter limited to %q is woken: %v", limits, got)
		}
		stop()
	}
}

func TestACallThatAnOlderReleaseHeldIsListed(t *testing.T) {
	g, update := gateWith(t)
	old := Approval{
		ID: "a_1", State: Pending, Context: "chat", Prompt: "a prompt", Expires: time.Now().Add(time.Hour),
		Holds: []clearance.Hold{{Rule: clearance.RuleWrite}},
	}
	update(func(tx *cache.Tx) { approvals.Put(tx, old.ID, old) })
	if waiting, err := g.Approvals(); err != nil || len(waiting) != 1 {
		t.Errorf("got %v, %v", waiting, err)
	}
}
