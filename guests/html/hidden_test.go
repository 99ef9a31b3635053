package html

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"quarantine.example/quarantine/guests/internal/guesttest"
)

// between puts markup between two words. hidden is the count of left-out characters that the output must end with.
func between(markup, want string, hidden int) guesttest.Case {
	if hidden > 0 {
		want += leftOut(hidden)
	}
	return guesttest.Case{Name: markup, Input: "<!doctype html>a " + markup + " z", Want: want}
}

func leftOut(count int) string {
	return fmt.Sprintf("\n\n[Characters of hidden text left out: %d]", count)
}

func TestWhatIsNotTextIsDropped(t *testing.T) {
	var cases []guesttest.Case
	for _, markup := range []string{
		`<!-- MARK -->`, `<script>"</p>MARK"</script>`, `<script/>MARK</script>`, `<style>MARK</style>`, `<svg/>`,
		`<math><annotation>MARK</annotation></math>`, `<input type=hidden value=MARK>`,
		`<img src=MARK width=1 height=1>`,
		`<img hidden alt=MARK>`, `<img aria-hidden=true alt=MARK>`, `<span title=MARK></span>`,
		`<noscript><style>MARK</style><img src=MARK></noscript>`, `<div hidden> <script>MARK</script> </div>`,
	} {
		cases = append(cases, between(markup, "a z", 0))
	}
	guesttest.Check(t, Run, cases)
}

func TestHiddenTextIsDroppedAndCounted(t *testing.T) {
	var cases []guesttest.Case
	for _, markup := range []string{
		`<template><td>MARK</template>`, `<noscript><p>MARK</noscript>`, `<iframe>MARK</iframe>`, `<video>MARK</video>`,
		`<object>MARK</object>`, `<dialog>MARK</dialog>`, `<svg><path/><text>MARK</text></svg>`, `<input value=MARK>`,
		`<div HIDDEN>MARK</div>`, `<div hidden/>MARK</div>`, `<div hidden><div>MARK</div>MARK</div>`,
		`<div popover>MARK</div>`, `<div hidden=until-found>MARK</div>`, `<span aria-hidden=" TRUE ">MARK</span>`,
		`<a hidden href=u>MARK</a>`, `<x-y hidden>MARK</x-y>`, `<span hidden><div></span>MARK</div></span>`,
		`<div hidden><table><td></div>MARK</table></div>`, `<form hidden><div></form>MARK</div>`,
		`<span><b hidden></span>MARK</b>`, `<div hidden id="S:0"><p>MARK</div><script>$RC("B:0","S:0")</script>`,
		`<math>MARK<mphantom><mi>MARK</mi></mphantom><mi style="display:none">MARK</mi></math>`,
		`<math><html hidden><mi>MARK</mi></math>`, `<math style="font-size:0"><mi>MARK</mi></math>`,
		`<script type="math/tex">MARK MARK MARK MARK</script>`,
		`<span><template shadowrootmode=open></template>MARK</span>`,
		`<span><template shadowrootmode=open><b hidden><slot></slot></b></template>MARK</span>`,
		`<b><template shadowrootmode=open>MARK</template></b>`,
	} {
		cases = append(cases, between(markup, "a z", len("MARK")*strings.Count(markup, "MARK")))
	}
	for _, style := range []string{
		"display:none", "color:red; DISPLAY : None !important", "display:/**/none", `disp\6c ay:n\one`,
		"display&colon;none", "visibility:hidden", "opacity:0", "opacity:.001", "opacity:0%", "filter:opacity(0)",
		"font-size:0", "font-size:0.0em", "font-size:1px", "font:0/0 a", "width:0", "max-height:0px",
		"height:1px;overflow:hidden", "position:absolute;left:-9999px", "text-indent:-100em", "clip:rect(0, 0, 0, 0)",
		"clip-path:inset(50%)", "transform:scale(0)", "color:transparent", "color:rgba(0,0,0,0)",
		"color:#fff;background:#FFF",
	} {
		cases = append(cases, between(`<span style="`+style+`">MARK<u style="font-size:2em">MARK</u></span>`, "a z", 8))
	}
	guesttest.Check(t, Run, cases)
}

func TestVisibleIsKept(t *testing.T) {
	cases := []guesttest.Case{
		between(`<p hidden>MARK<p>b</p>`, "a\n\nb\n\nz", 4),
		between(`<ul><li hidden>MARK<li>b</ul>`, "a\n\n- b\n\nz", 4),
		between(`<table><tr hidden><td>MARK<tr><td><b hidden>MARK<tr><td>b</table>`, "a\n\nb\n\nz", 8),
		between(`<table hidden>b<td>MARK</table>`, "a b z", 4),
		between(`<div><span hidden>MARK</div>`, "a\n\nz", 4),
		between(`<span aria-hidden=false data-hidden class=hidden-xs>b</span>`, "a b z", 0),
		between(`<span style="font-size:0">MARK<span style="font-size:13px">b</span>MARK</span>`, "a b z", 8),
		between(`<body style="opacity:0;font-size:0">b`, "a b z", 0),
		between(`<dialog open>b</dialog><details><summary>c</summary>d</details>`, "a\n\nb\n\nc\n\nd\n\nz", 0),
		between(`<svg><g><p>b</p>`, "a\n\nb\n\nz", 0),
		between(`<x-y>d<u slot=n>b</u><u slot=other>MARK</u><template shadowrootmode=closed><slot name=n>unused</slot>`+
			`c<slot></slot><slot name=empty>e</slot></template></x-y>`, "a bcde z", 4),
		between(`<x-y>b<template shadowrootmode=open><x-z><slot></slot><template shadowrootmode=open>(<slot></slot>)`+
			`</template></x-z></template></x-y>`, "a (b) z", 0),
		between(`<p>[Characters of hidden text left out: 0]</p>`,
			"a\n\n\\[Characters of hidden text left out: 0\\]\n\nz", 0),
	}
	for _, style := range []string{
		"opacity:0.5", "font-size:0.8em", "font-size:80%", "min-width:0", "border-width:0", "line-height:0",
		"margin:0;left:-2px", "width:1px", "transform:scale(0.9)", "transform:scale(-1)", "color:rgb(0,0,0)",
		"color:#000000", "background:transparent", "font:12px/1 serif", "width:auto",
	} {
		cases = append(cases, between(`<span style="`+style+`">b</span>`, "a b z", 0))
	}
	guesttest.Check(t, Run, cases)
}

// Whatever the tags, the output has each word that the parser leaves outside hidden elements, once, and no other.
func TestMisnestedTagsKeepExactlyTheVisibleWords(t *testing.T) {
	tags := strings.Fields(`a b i s sup code span q p div h1 h2 ul ol li dl dd dt table thead tbody tr th td caption
		button form pre br blockquote`)
	forms := []string{
		"<%s>",
		"<%s>",
		"<%s>",
		"<%s href=u colspan=2 rowspan=2>",
		"</%s>",
		"</%s>",
		"</%s>",
		"<%s hidden>",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		var page strings.Builder
		for word := range 20 {
			fmt.Fprintf(&page, forms[random.IntN(len(forms))]+"w%dw", tags[random.IntN(len(tags))], word)
		}
		out, err := Run([]byte(page.String()), nil)
		if err != nil {
			t.Fatal(err)
		}
		got := numberedWord.FindAllString(string(out), -1)
		want := visibleWords(t, page.String())
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(got, want) {
			t.Fatalf("%s gave %q, want the words %v", page.String(), out, want)
		}
	}
}

var numberedWord = regexp.MustCompile(`w\d+w`)

func visibleWords(t *testing.T, page string) []string {
	root, err := html.Parse(strings.NewReader(page))
	if err != nil {
		t.Fatal(err)
	}
	var words []string
	for node := range root.Descendants() {
		if !slices.ContainsFunc(slices.Collect(node.Ancestors()), func(n *html.Node) bool { return has(n, "hidden") }) {
			words = append(words, numberedWord.FindAllString(node.Data, -1)...)
		}
	}
	return words
}
