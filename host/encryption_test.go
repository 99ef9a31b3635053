package host_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
)

func TestABundleOfTheFirstReleaseVerifies(t *testing.T) {
	var key clearance.PublicKey
	hosttest.Must(t, key.UnmarshalText([]byte("ed25519:wTQm3ulKzyqjZNGePUqDQdZGnZuf2cmEPX6_5GRjU2A")))
	data, err := os.ReadFile(filepath.Join(hosttest.Root(), "testdata", "store", "bundle-1.json"))
	hosttest.Must(t, err)
	var b host.Bundle
	hosttest.Must(t, json.Unmarshal(data, &b))
	if v, err := b.Verify(t.Context(), key); err != nil || v.Steps != 1 || b.Version != 1 {
		t.Errorf("got %+v, %v", v, err)
	}
}

func TestAGuestsArgumentsReplayUntilTheyExpire(t *testing.T) {
	t.Parallel()
	const args = `{"query":".[1]"}`
	home, sealed := hosttest.Home(t, "posture = 'sealed'"), host.Caller{Context: "c"}
	var call string
	step := func(t *testing.T, h *host.Host) clearance.Step {
		d, err := h.Show(t.Context(), call)
		hosttest.Must(t, err)
		return d.Result.Result.Blocks[0].Steps[0]
	}
	admit := func(h *host.Host) host.Admitted {
		source, err := h.Admit(t.Context(), host.AdmitRequest{Caller: sealed, Content: []byte("[1,2]")})
		hosttest.Must(t, err)
		return source
	}
	h, err := host.Open(host.Options{Home: home})
	hosttest.Must(t, err)
	defer h.Close()
	handle := hosttest.Handles(admit(h).Text())[0]
	derived, err := h.Derive(t.Context(),
		host.DeriveRequest{Caller: sealed, Handle: handle, Guest: "jq", Args: []byte(args)})
	hosttest.Must(t, err)
	call = derived.Call
	if v, err := h.Verify(t.Context(), true); err != nil || v.Steps != 1 || step(t, h).Args != args {
		t.Fatalf("got %+v, %v, with %+v", v, err, step(t, h))
	}
	bundle, err := h.Export(t.Context(), call)
	hosttest.Must(t, err)
	if v, err := bundle.Verify(t.Context(), h.Key()); err != nil || v.Steps != 1 {
		t.Fatalf("the bundle gives %+v, %v", v, err)
	}
	bundle.Payloads = slices.DeleteFunc(bundle.Payloads, func(p []byte) bool { return bytes.Equal(p, []byte(args)) })
	if _, err := bundle.Verify(t.Context(), h.Key()); err == nil {
		t.Error("a bundle verifies without its arguments")
	}

	hosttest.SetPolicy(t, home, "posture = 'sealed'\nkeep_payloads = '100ms'")
	_, err = h.Policy()
	hosttest.Must(t, err)
	time.Sleep(150 * time.Millisecond)
	admit(h) // so the input is there again, and only the arguments are gone
	if v, err := h.Verify(t.Context(), true); err != nil || v.Expired != 1 || !step(t, h).LacksArgs() {
		t.Errorf("got %+v, %v, with %+v", v, err, step(t, h))
	}
}
