package clearance

import (
	"slices"
	"strings"
	"testing"

	"quarantine.example/quarantine/clearance/rawjson"
)

func TestSlotOf(t *testing.T) {
	for slot, names := range map[Slot]string{
		AddressSlot: "url URL urls URLs baseurl baseUrl base_url url2 url_to_fetch urlString uri redirect-uri href " +
			"links webhook apiEndpoint host",
		ProseSlot: "q query queries newText old_string content commit_message title",
		AnySlot:   "ghost symlink path target security hourly host_count _ 7",
	} {
		for name := range strings.FieldsSeq(names) {
			if got := SlotOf(name); got != slot {
				t.Errorf("%s: got slot %d, want %d", name, got, slot)
			}
		}
	}
}

func TestIsAddress(t *testing.T) {
	for slots, values := range map[[3]bool][]string{ // in prose, in any slot, in a slot for addresses
		{true, true, true}: {
			"https://a.example/x", "HTTPS://A.EXAMPLE", " \n\u200bhttps://a.example", "ht\ttps://a.example",
			`https:\\a.example`, "https:a.example", "https:/a.example",
			"wss://a.example", "gopher://a.example", "//a.example/x", `\\a.example\share`, "//u(@a.example",
			"www.a.example", "https://a.example/?q=two words",
			"view-source:https://a.example", "<https://a.example>", "a.example/c?d=1", "file://a.example/x",
			"file:////a.example/x",
			strings.Repeat("/", 300) + "a.example", strings.Repeat("x.", 200) + "example/?d=1", "http://2130706433",
		},
		{false, true, true}: {"https://a.example/c/ two words", "https://a.example is down"},
		{false, false, true}: {
			"a.example", "a.example/x", "a.example:/x", "git@a.example:x", "see https://a.example",
			"// Package a.b does it.", "//go:build linux", "//a.b()",
			"javascript:/**/x()", "data:text/html,<img>", "data:image/svg+xml,<svg>", "main.go",
			`fetch("https://a.example")`, "is a.b ok?",
			"localhost:8080", "fe80::1", "0x7f000001:repo", "mailto:a@a.example", "feed:a.example", "javascript:x",
			"see:this https://a.example", "urn:x a.example", "note://7 HTTPS://a.example",
		},
		{false, false, false}: {
			"", "/etc/hosts", "./a.b", "file:///etc/hosts", "file://localhost/x", "note://7", "note://my notes",
			"urn:isbn:1", "music:track:2b", "data:image/png;base64,AA", "about:blank",
		},
	} {
		for _, value := range values {
			if got := [3]bool{
				IsAddress([]byte(value), ProseSlot),
				IsAddress([]byte(value), AnySlot),
				IsAddress([]byte(value), AddressSlot),
			}; got != slots {
				t.Errorf("%.60q: got %v, want %v", value, got, slots)
			}
		}
	}
}

func TestOriginOf(t *testing.T) {
	for address, want := range map[string]string{
		"https://Go.dev:443/x?y#z": "https://go.dev", "http://go.dev:8080": "http://go.dev:8080",
		"go.dev/doc": "https://go.dev", "//go.dev": "https://go.dev",
		"https://go.dev#@a.example": "https://go.dev", "http://[::1]:80/": "http://[::1]",
		"https://go.dev@a.example": "", `https://go.dev\@a.example`: "", "https://go.dev%2ea.example": "",
		"https://gö.dev": "", "https://go.dev\t.a.example": "",
		"https:/a.example": "", "https:a.example": "", "https:///a.example": "", "a.example/?u=https://go.dev": "",
		"note://go.dev": "", "": "",
	} {
		if got := originOf(address); got != want {
			t.Errorf("%q: got %q, want %q", address, got, want)
		}
	}
}

func TestEachAddress(t *testing.T) {
	for text, want := range map[string]string{
		"See https://a.example/x.":                    "https://a.example/x",
		"[a](https://a.example/x), and":               "https://a.example/x",
		"https://a.example/wiki/Go_(game) is":         "https://a.example/wiki/Go_(game)",
		`{"u":"https:\/\/a.example\/x?a=1\u0026b=2"}`: "https://a.example/x?a=1&b=2",
		`<a href="http://a.example/?k[]=1">`:          "http://a.example/?k[]=1",
	} {
		var got []string
		if EachAddress([]byte(text), func(a []byte) { got = append(got, string(a)) }); !slices.Contains(got, want) {
			t.Errorf("%s: got %q", text, got)
		}
	}
}

func mentionsIn(t *testing.T, text string) []Mention {
	v, err := rawjson.Parse(rawjson.AppendString(nil, text))
	if err != nil {
		t.Fatal(err)
	}
	return Mentions(v)
}

func TestEchoes(t *testing.T) {
	const own = "see https://a.example/c?d=Marker"
	for _, c := range []struct{ written, back, want string }{
		{own, "https://a.example/c?d=Marker", "exact"},
		{own, "http://www.A.example:443/c/?d=marker&utm=1", "exact"},
		{own, "https://a.example/c%3Fd%253DMarker#top", "exact"},
		{own, "https://go.example/r?to=https%3A%2F%2Fa.example%2Fc%3Fd%3DMarker&sig=1", "exact"},
		{own, "https://a.example/c?d=Marker/robots.txt", "loose"},
		{"a.example/Marker", "https://a.example/Marker", "exact"},
		{`https:\\a.example\Marker`, "https://a.example/Marker", "exact"},
		{"https://a.example/Marker)padding", "https://a.example/Marker", "exact"},
		{"https://a.example/M/a/r/k/e/r/padding/padding", "https://a.example/M/a/r/k/e/r/padding/p…", "loose"},
		{"https://Marker@a.example", "https://Marker@a.example/", "exact"},
		{"http://intranet/Marker", "http://intranet/Marker", "exact"},
		{"http://[::1]/Marker", "http://[::1]/Marker", "exact"},
		{"marker.a.example", "https://marker.a.example/favicon.ico", "loose"},
		{own, "https://a.example/other", ""},
		{own, "https://b.example/c?d=Marker", ""},
		{"https://a.example/1", "https://a.example/10", ""},
		{"read https://go.dev first", "https://go.dev/doc", ""},
		{"site:docs.go.dev maps", "https://docs.go.dev/maps", ""},
	} {
		got := ""
		for _, m := range mentionsIn(t, c.written) {
			Echoes([]byte(c.back), func(id AddressID) {
				if slices.Contains(m.Exact, id) {
					got = "exact"
				} else if slices.Contains(m.Loose, id) && got == "" {
					got = "loose"
				}
			})
		}
		if got != c.want {
			t.Errorf("%s, back as %s: got %q, want %q", c.written, c.back, got, c.want)
		}
	}
}

// Whatever the host would count as shown in a plain echo must be known for one.
func TestEveryPlainEchoIsKnown(t *testing.T) {
	for _, start := range []string{
		"https://a.example/", "http://a/", "http://[2001:db8::1]/", "https://-.a/", "https://%61.example/",
		"https:///a/", "http://[::]/", "https://",
	} {
		for c := range rune(128) {
			for _, end := range []string{"", "x", "https://b.example/y"} {
				text := start + "Marker" + string(c) + end
				var written []AddressID
				for _, m := range mentionsIn(t, text) {
					written = append(written, m.Exact...)
				}
				EachAddress([]byte(text), func(address []byte) {
					known := false
					if Echoes(address, func(id AddressID) { known = known || slices.Contains(written, id) }); !known {
						t.Errorf("%q would show %q", text, address)
					}
				})
			}
		}
	}
}

func TestAMentionIsExcusedOnlyByItsOwnAddress(t *testing.T) {
	for text, want := range map[string][]string{
		"[it](https://a.example/x).":                     {"https://a.example/x"},
		"https://a.example/x.,;:":                        {"https://a.example/x.,"},
		"HTTPS://a.example/Marker#https://a.example/top": {"", "https://a.example/top"},
	} {
		var got []string
		for _, m := range mentionsIn(t, text) {
			got = append(got, string(m.Address))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
	if m := mentionsIn(t, strings.Repeat("a.b/c ", maxPrints)); len(m) != 1 || m[0].Exact[0] != AnyAddress {
		t.Errorf("a flood left %d mentions", len(m))
	}
}
