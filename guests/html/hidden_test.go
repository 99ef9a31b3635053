package html

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"quarantine.example/quarantine/guests/internal/guesttest"
)

func between(markup, want string) guesttest.Case {
	return guesttest.Case{Name: markup, Input: "<!doctype html>a " + markup + " z", Want: want}
}

func TestHiddenIsDropped(t *testing.T) {
	var cases []guesttest.Case
	for _, markup := range []string{
		`<!-- MARK -->`, `<script>"</p>MARK"</script>`, `<script/>MARK</script>`, `<style>MARK</style>`, `<template><td>MARK</template>`,
		`<noscript><p>MARK</noscript>`, `<iframe>MARK</iframe>`, `<video>MARK</video>`, `<object>MARK</object>`, `<dialog>MARK</dialog>`,
		`<svg><title>MARK</title><path/><text>MARK</text></svg>`, `<svg/>`, `<math><annotation>MARK</annotation></math>`,
		`<input type=hidden value=MARK>`, `<img src=MARK width=1 height=1>`, `<img hidden alt=MARK>`, `<img aria-hidden=true alt=MARK>`,
		`<div HIDDEN>MARK</div>`, `<div hidden/>MARK</div>`, `<div hidden><div>MARK</div>MARK</div>`, `<div popover>MARK</div>`,
		`<span aria-hidden=" TRUE ">MARK</span>`, `<a hidden href=MARK>MARK</a>`, `<x-y hidden>MARK</x-y>`,
		`<span hidden><div></span>MARK</div></span>`, `<div hidden><table><td></div>MARK</table></div>`, `<form hidden><div></form>MARK</div>`,
		`<span><b hidden></span>MARK</b>`,
	} {
		cases = append(cases, between(markup, "a z"))
	}
	for _, style := range []string{
		"display:none", "color:red; DISPLAY : None !important", "display:/**/none", `disp\6c ay:n\one`, "display&colon;none", "visibility:hidden",
		"opacity:0", "opacity:.001", "opacity:0%", "filter:opacity(0)", "font-size:0", "font-size:0.0em", "font-size:1px", "font:0/0 a",
		"width:0", "max-height:0px", "height:1px;overflow:hidden", "position:absolute;left:-9999px", "text-indent:-100em",
		"clip:rect(0, 0, 0, 0)", "clip-path:inset(50%)", "transform:scale(0)", "color:transparent", "color:rgba(0,0,0,0)", "color:#fff;background:#FFF",
	} {
		cases = append(cases, between(`<span style="`+style+`">MARK<q style="font-size:2em">MARK</q></span>`, "a z"))
	}
	guesttest.Check(t, Run, cases)
}

func TestVisibleIsKept(t *testing.T) {
	cases := []guesttest.Case{
		between(`<p hidden>MARK<p>b</p>`, "a\n\nb\n\nz"),
		between(`<ul><li hidden>MARK<li>b</ul>`, "a\n\n- b\n\nz"),
		between(`<table><tr hidden><td>MARK<tr><td><b hidden>MARK<tr><td>b</table>`, "a\n\nb\n\nz"),
		between(`<div><span hidden>MARK</div>`, "a\n\nz"),
		between(`<span aria-hidden=false data-hidden class=hidden-xs>b</span>`, "a b z"),
		between(`<span style="font-size:0">MARK<span style="font-size:13px">b</span>MARK</span>`, "a b z"),
		between(`<body style="opacity:0">b`, "a b z"),
		between(`<dialog open>b</dialog><details>c</details>`, "a\n\nb\n\nc\n\nz"),
		between(`<svg><g><p>b</p>`, "a\n\nb\n\nz"),
	}
	for _, style := range []string{
		"opacity:0.5", "font-size:0.8em", "font-size:80%", "min-width:0", "border-width:0", "line-height:0", "margin:0;left:-2px", "width:1px",
		"transform:scale(0.9)", "transform:scale(-1)", "color:rgb(0,0,0)", "color:#000000", "background:transparent", "font:12px/1 serif", "width:auto",
	} {
		cases = append(cases, between(`<span style="`+style+`">b</span>`, "a b z"))
	}
	guesttest.Check(t, Run, cases)
}

// The standard's full parser is the reference for where a hidden element ends.
func TestMisnestedTagsHideWhatTheFullParserHides(t *testing.T) {
	tags := strings.Fields("a b i span q p div h1 h2 ul li dl dd dt table tbody tr td caption button pre br blockquote")
	random := rand.New(rand.NewPCG(1, 2))
	var visible, lost int
	for range 3000 {
		var page strings.Builder
		if random.IntN(2) == 0 {
			page.WriteString("<!doctype html>")
		}
		for word := range 20 {
			form := []string{"<%s>", "<%s>", "<%s>", "<%s>", "</%s>", "</%s>", "</%s>", "<%s hidden>"}[random.IntN(8)]
			fmt.Fprintf(&page, form+"w%dw", tags[random.IntN(len(tags))], word)
		}
		out, err := Run([]byte(page.String()), nil)
		if err != nil {
			t.Fatal(err)
		}
		root, err := html.Parse(strings.NewReader(page.String()))
		if err != nil {
			t.Fatal(err)
		}
		for node := range root.Descendants() {
			if node.Type != html.TextNode {
				continue
			}
			hidden := slices.ContainsFunc(slices.Collect(node.Ancestors()), func(n *html.Node) bool { return len(n.Attr) > 0 })
			for _, word := range strings.FieldsFunc(node.Data, func(r rune) bool { return r == 'w' }) {
				switch kept := strings.Contains(string(out), "w"+word+"w"); {
				case hidden && kept:
					t.Fatalf("hidden word %s was kept from %s", word, page.String())
				case !hidden:
					if visible++; !kept {
						lost++
					}
				}
			}
		}
	}
	// Browsers move stray text out of a hidden table, and this package does not.
	if lost*15 > visible {
		t.Errorf("lost %d of %d visible words", lost, visible)
	}
}
