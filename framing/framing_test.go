package framing

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/words"
)

type vector struct {
	Comment, Key, Frame string
	Text                *string
}

func vectors(t testing.TB) map[string]vector {
	paths, _ := filepath.Glob("../testdata/vectors/*.json")
	if len(paths) == 0 {
		t.Fatal("there are no vectors")
	}
	all := map[string]vector{}
	for _, path := range paths {
		var v vector
		data, err := os.ReadFile(path)
		if err != nil || json.Unmarshal(data, &v) != nil {
			t.Fatalf("%s cannot be read: %v", path, err)
		}
		all[filepath.Base(path)] = v
	}
	return all
}

func TestVectors(t *testing.T) {
	for name, v := range vectors(t) {
		key, _ := hex.DecodeString(v.Key)
		if text, ok := Open(key, []byte(v.Frame)); ok != (v.Text != nil) || ok && string(text) != *v.Text {
			t.Errorf("%s (%s): got %q, %v", name, v.Comment, text, ok)
		}
	}
}

func ruling(text string, posture clearance.Posture) clearance.Ruling {
	t := clearance.NewText([]byte(text))
	chain := clearance.Chain{
		Origin: clearance.Unobserved,
		Input:  t.Digest(),
	}.Then(
		clearance.Step{Guest: clearance.Normalizer, Input: t.Digest(), Output: t.Digest()},
	)
	return clearance.Judge(
		clearance.Subject{Text: t, Chain: chain, Taint: clearance.Untrusted},
		clearance.Consumer{Context: "agent", Posture: posture},
	)
}

var envelope = clearance.Envelope{Server: "notes", Method: "tools/call", Tool: "read", Call: "c_1"}

func TestRenderMatchesTheVectors(t *testing.T) {
	all := vectors(t)
	for name, d := range map[string]Details{
		"plain.json": {}, "empty.json": {}, "exact-bytes.json": {},
		"details.json": {Role: words.Of("resource"), Page: 1, Pages: 2},
	} {
		key, _ := hex.DecodeString(all[name].Key)
		if piece, _ := New(key, "agent", envelope).Render(ruling(*all[name].Text, clearance.Frame),
			d); string(piece.Bytes()) != all[name].Frame {
			t.Errorf("%s: got %q", name, piece.Bytes())
		}
	}
}

func TestR4RenderGivesNothingToAnotherContext(t *testing.T) {
	for context, posture := range map[string]clearance.Posture{"child": clearance.Frame, "agent": clearance.Sealed} {
		if piece, ok := New(nil, context, envelope).Render(ruling("text", posture), Details{}); ok || piece.Len() > 0 {
			t.Errorf("%s, %s: got %q", context, posture, piece.Bytes())
		}
	}
}

// FuzzFrame checks that a frame opens to its text, that no attribute ends its first line, and that any change shows.
func FuzzFrame(f *testing.F) {
	for _, v := range vectors(f) {
		f.Add(v.Frame, "\">\n<", uint(len(v.Frame)))
	}
	key := []byte("key")
	f.Fuzz(func(t *testing.T, text, marker string, at uint) {
		if _, ok := Open(key, []byte(text)); ok {
			t.Fatal("a frame was forged")
		}
		piece, _ := New(key, "agent", envelope).Render(ruling(text, clearance.Frame), Details{Marker: marker})
		frame := piece.Bytes()
		first, _, _ := bytes.Cut(frame, []byte("\n"))
		if got, ok := Open(key, frame); !ok || string(got) != text || bytes.IndexByte(first, '>') != len(first)-1 {
			t.Fatalf("got %q", frame)
		}
		var decoded string
		if err := json.Unmarshal(AppendJSON(nil, piece), &decoded); err != nil ||
			decoded != string([]rune(string(frame))) {
			t.Fatalf("as JSON, it is %q: %v", decoded, err)
		}
		frame[at%uint(len(frame))] ^= 1
		if _, ok := Open(key, frame); ok {
			t.Fatalf("%q opens", frame)
		}
	})
}

// checkPages checks that pages hold all of texts, in order and within the limit, and returns each cut's text.
func checkPages(t *testing.T, texts [][]byte, limit int) (pieces []string) {
	pages, joined, seen, last, total := Paginate(texts, limit), make([][]byte, len(texts)), make([]bool,
		len(texts)), 0, 0
	for _, page := range pages {
		size := -FrameCost
		for _, cut := range page {
			piece := texts[cut.Text][cut.From:cut.To]
			if cut.Text < last || len(piece) == 0 && len(texts[cut.Text]) > 0 {
				t.Fatalf("%+v is out of order or empty", cut)
			}
			joined[cut.Text], seen[cut.Text], last = append(joined[cut.Text], piece...), true, cut.Text
			size, pieces = size+FrameCost+len(piece), append(pieces, string(piece))
		}
		if total += size + FrameCost; limit > 0 && size > limit || len(page) == 0 {
			t.Fatalf("a page of %d cuts has %d bytes, with a limit of %d", len(page), size, limit)
		}
	}
	if !slices.EqualFunc(joined, texts, bytes.Equal) || slices.Contains(seen, false) {
		t.Fatal("the pages do not add up to the texts")
	}
	if limit == 0 && len(pages) > 1 || (len(pages)-1)*limit/2 > total {
		t.Fatalf("%d pages are too many for %d bytes", len(pages), total)
	}
	return pieces
}

func TestPagesHoldEverythingAndSplitNoCharacter(t *testing.T) {
	units := []string{"a", "\r\n", "語", "e\u0301", "👩🏽\u200d💻", "🇯🇵", "❤\ufe0f", "🏴\U000e0067\U000e0062\U000e007f"}
	var pairs []string
	for _, unit := range units {
		pairs = append(pairs, unit, "")
	}
	strip := strings.NewReplacer(pairs...)
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		texts, some := make([][]byte, 1+r.IntN(6)), units[r.IntN(len(units)):]
		some = some[:1+r.IntN(len(some))]
		for i := range texts {
			for range r.IntN(3) * r.IntN(300) {
				texts[i] = append(texts[i], some[r.IntN(len(some))]...)
			}
		}
		for _, piece := range checkPages(t, texts, min(r.IntN(20), 1)*(256+r.IntN(900))) {
			if strip.Replace(piece) != "" {
				t.Fatalf("seed %d: %+q was cut inside a character", seed, piece)
			}
		}
	}
}

func FuzzPaginate(f *testing.F) {
	f.Add([]byte(strings.Repeat("a line\r\n", 99)+"|short||"+strings.Repeat("🇯🇵", 99)), uint8(0))
	f.Add(bytes.Repeat([]byte{0x80}, 600), uint8(1))
	f.Fuzz(func(t *testing.T, data []byte, extra uint8) {
		checkPages(t, bytes.Split(data, []byte("|")), 256+int(extra))
	})
}

func TestHandlesHaveOneSpelling(t *testing.T) {
	for handle := NewHandle(); handle.Number() < 5000; handle = handle.Next() {
		if parsed, ok := ParseHandle(handle.String()); !ok || parsed != handle {
			t.Errorf("%s: got %s, %v", handle, parsed, ok)
		}
	}
	h := NewHandle().Next().String()
	for _, text := range []string{
		"", h[:len(h)-1], h + " ", " " + h, strings.ToUpper(h), h[:len(h)-1] + "01", h + "zzzzzzzz",
	} {
		if _, ok := ParseHandle(text); ok {
			t.Errorf("%q passes for a handle", text)
		}
	}
}

func TestVisibleSpellsOutWhatHides(t *testing.T) {
	const text = "é\t\x1b[2J\u202e\U000e0041\ufe0f\xff\r\n"
	if got, want := Visible(text), "é\t"+`\u{1b}[2J\u{202e}\u{e0041}\u{fe0f}\xff\u{d}`+"\n"; got != want {
		t.Errorf("got %q", got)
	}
	if got := Line("a\nb語語語語", 6); got != `a\nb語…` {
		t.Errorf("got %q", got)
	}
}
