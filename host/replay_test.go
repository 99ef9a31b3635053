package host_test

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/guests"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
)

// replayArgs suits each built-in guest.
var replayArgs = map[string]string{"jq": `{"query":"[paths] | length"}`, "regex": `{"pattern":"[0-9]{4}"}`}

// replayThroughGuests takes each text through the guests that suit it, and replays all their steps.
func replayThroughGuests(t *testing.T, texts map[string][]byte, suits func(name, guest string) bool) {
	l, steps, ran := newLedger(t, ""), 0, map[string]bool{}
	count := func(a host.Admitted) {
		for _, b := range l.show(a.Call).Result.Result.Blocks {
			for _, s := range b.Steps {
				if s.Failure == "" {
					steps, ran[s.Guest] = steps+1, true
				}
			}
		}
	}
	for name, text := range texts {
		text := string(bytes.ToValidUTF8(text, []byte("?")))
		count(l.admit("talk", "web", text))
		source := l.admit("sealed", "web", text)
		for _, guest := range guests.Names() {
			if suits(name, guest) {
				count(l.derive(source, guest, replayArgs[guest], ""))
			}
		}
	}
	l.restart(func() {})
	if v, err := l.Verify(t.Context(), true); err != nil || v.Steps != steps || v.Expired != 0 ||
		len(ran) != len(guests.Names()) {
		t.Errorf("got %+v, want %d steps, of %v: %v", v, steps, slices.Collect(maps.Keys(ran)), err)
	}
}

func TestReplayReproducesEachBuiltInGuest(t *testing.T) {
	texts := map[string][]byte{
		"json": []byte(`{"year":2026}`),
		"csv":  []byte("a,b\n1,\x1b[8m2\n"),
		"html": []byte("<p>1999</p>"),
	}
	replayThroughGuests(t, texts, func(string, string) bool { return true })
}

func TestReplayUsesTheModuleThatRan(t *testing.T) {
	l := newLedger(t, "")
	first := l.admit("talk", "notes/first", "12345678")
	hosttest.Must(t, os.WriteFile(filepath.Join(l.Home(), "head.wasm"), headGuest(3), 0o600))
	l.restart(func() {})
	second := l.admit("talk", "notes/first", "12345678")
	for a, want := range map[string]string{first.Call: "12345", second.Call: "123"} {
		if texts, err := l.Texts(t.Context(), a); err != nil || string(texts[0].Output) != want {
			t.Fatalf("got %+v, want %s: %v", texts, want, err)
		}
	}
	if v, err := l.Verify(t.Context(), true); err != nil || v.Steps != 4 {
		t.Fatalf("got %+v, %v", v, err)
	}

	kept := filepath.Join(l.Home(), "modules", clearance.Sum(headGuest(5)).String()+".wasm")
	hosttest.Must(t, os.WriteFile(kept, headGuest(4), 0o600))
	_, err := l.Verify(t.Context(), true)
	l.wantError(err, host.ErrUnverified, first.Call+"), block 0: module")

	segments, _ := filepath.Glob(filepath.Join(l.Home(), "payloads", "*"))
	hosttest.Must(t, errors.Join(os.WriteFile(kept, headGuest(5), 0o600), os.Truncate(segments[len(segments)-1], 2)))
	_, err = l.Verify(t.Context(), true)
	l.wantError(err, host.ErrUnverified, "payload is damaged")
}

func TestABundleNoticesEachElementCorrupted(t *testing.T) {
	l := newLedger(t, "secrets = 'off'") // with that guest's module, there would be millions of bytes to corrupt
	source := l.admit("sealed", "web", "12345678")
	value := l.derive(source, "head", "", `{"type":"integer"}`)
	unrelated, err := l.Export(t.Context(), l.admit("sealed", "web", "other").Call)
	hosttest.Must(t, err)
	good, err := l.Export(t.Context(), value.Call)
	hosttest.Must(t, err)
	if v, err := good.Verify(t.Context(), l.Key()); err != nil || v.Records != 2 || v.Steps != 1 {
		t.Fatalf("got %+v, %v", v, err)
	}
	_, err = good.Verify(t.Context(), newLedger(t, "").Key())
	l.wantError(err, host.ErrUnverified, "not signed by that key")

	data, err := json.Marshal(good)
	hosttest.Must(t, err)
	refused := func(what string, data []byte, change func(*host.Bundle)) {
		var b host.Bundle
		if json.Unmarshal(data, &b) != nil {
			return
		}
		change(&b)
		if same, _ := json.Marshal(b); what == "" && bytes.Equal(same, mustMarshalBundle(good)) {
			// Another spelling of the same.
			return
		}
		if _, err := b.Verify(t.Context(), l.Key()); err == nil {
			t.Errorf("it verified: %s %s", what, mustMarshalBundle(b))
		}
	}
	for i := range data {
		bad := bytes.Clone(data)
		bad[i] ^= 1
		refused("", bad, func(*host.Bundle) {})
	}
	for what, change := range map[string]func(*host.Bundle){
		"named for its parent": func(b *host.Bundle) { b.Call = source.Call },
		"without its call":     func(b *host.Bundle) { b.Proofs = b.Proofs[1:] },
		"without its parent":   func(b *host.Bundle) { b.Proofs = b.Proofs[:1] },
		"without payloads":     func(b *host.Bundle) { b.Payloads = nil },
		"with another module":  func(b *host.Bundle) { b.Modules = [][]byte{headGuest(4)} },
		"with one more file":   func(b *host.Bundle) { b.Payloads = append(b.Payloads, []byte("planted")) },
		"with one more call": func(b *host.Bundle) {
			b.Proofs, b.Payloads = append(b.Proofs, unrelated.Proofs...), append(b.Payloads, unrelated.Payloads...)
		},
	} {
		refused(what, data, change)
	}
}

func mustMarshalBundle(b host.Bundle) []byte {
	data, _ := json.Marshal(b)
	return data
}

// The short form takes the small files. The stress tag takes them all.
func TestReplayReproducesTheCorpus(t *testing.T) {
	corpus := hosttest.Corpus(t, "")
	if !replayWholeCorpus {
		maps.DeleteFunc(
			corpus,
			func(name string, text []byte) bool { return len(text) > 12<<10 && filepath.Ext(name) != ".csv" },
		)
	}
	replayThroughGuests(t, corpus, func(name, guest string) bool {
		return replayWholeCorpus || len(corpus[name]) <= 12<<10 || guest == "csv"
	})
}

var replayWholeCorpus bool
