package html

import (
	"strings"
	"testing"
	"unicode/utf8"

	"quarantine.example/quarantine/guests/corpustest"
	"quarantine.example/quarantine/guests/internal/guesttest"
)

func TestText(t *testing.T) {
	guesttest.Check(t, Run, []guesttest.Case{
		{Name: "empty"},
		{
			Name:  "blocks",
			Input: "<h1>A <br>C#</h1>\n<p>c\n  d &amp; e<p>f<br>g<br><br>h<hr><h3><div>i</div></h3>",
			Want:  "# A C\\#\n\nc d & e\n\nf  \ng\n\nh\n\n---\n\n### i",
		},
		{Name: "title stands in for h1", Input: "<head><title>T</title></head><h2>x</h2>", Want: "# T\n\n## x"},
		{Name: "title yields to h1", Input: "<title>T</title><h1>x</h1>", Want: "# x"},
		{Name: "emphasis", Input: "a<b> b <i>c</i> </b><em></em>d", Want: "a **b *c*** d"},
		{
			Name:  "emphasis over blocks",
			Input: "<b><p>a<pre>b\nc</pre><ul><li>d</ul></b>",
			Want:  "**a**\n\n```\nb\nc\n```\n\n- **d**",
		},
		{
			Name:  "edits",
			Input: `<del>a</del> <ins>b</ins> <span style="text-decoration:line-through">$9</span> $5`,
			Want:  "~~a~~ <ins>b</ins> ~~$9~~ $5",
		},
		{
			Name:  "powers and indices",
			Input: `10<sup>n+1</sup>0 H<sub>2</sub>O m<span style="vertical-align:super">2</span>`,
			Want:  "10<sup>n+1</sup>0 H<sub>2</sub>O m<sup>2</sup>",
		},
		{Name: "ruby", Input: "<ruby>漢<rp>(</rp><rt>kan</rt><rp>)</rp>字<rt>ji</ruby>", Want: "漢(kan)字(ji)"},
		{
			Name:  "text stays text",
			Input: "<p># a*b [x](y) snake_case _z &lt;b&gt; 1 &lt; 2 &amp;lt;<p>1. n<p>- m<p>-5<p>&gt; q",
			Want:  "\\# a\\*b \\[x\\](y) snake_case \\_z \\<b> 1 < 2 &amp;lt;\n\n1\\. n\n\n\\- m\n\n-5\n\n\\> q",
		},
		{Name: "the converter's markers", Input: "a\a\uF002b", Want: "a␇\uFFFDb"},
		{Name: "the copier's tags", Input: "<verbatim>*a</verbatim> <mark before=MARK>b</mark>", Want: `\*a b`},
		{
			Name:  "quotations",
			Input: "a <q>b</q><blockquote><p>c<p>d<ul><li>e</ul></blockquote>f",
			Want:  "a “b”\n\n> c\n> \n> d\n> \n> - e\n\nf",
		},
		{
			Name:  "controls",
			Input: "<input type=radio>a <input type=radio checked>b<button>c</button><textarea>d</textarea>",
			Want:  "[ ] a [x] b c d",
		},
		{
			Name:  "select",
			Input: "<select>MARK<optgroup label=g><option>a<option selected>b</select>",
			Want:  "- g:\n- a\n- b (selected)" + leftOut(4),
		},
	})
}

func TestLists(t *testing.T) {
	guesttest.Check(t, Run, []guesttest.Case{
		{
			Name:  "nested",
			Input: "<p>a<ul><li>b<ol><li><p>c</p><li><p>d</p><p>e</ol><li><li><input type=checkbox checked>f</ul>g",
			Want:  "a\n\n- b\n  1. c\n  2. d\n\n     e\n- [x] f\n\ng",
		},
		{
			Name:  "numbers",
			Input: "<ol start=9><li>a<li><li>b<li value=20>c<li>d</ol>",
			Want:  "9. a\n11. b\n20. c\n21. d",
		},
		{Name: "reversed", Input: "<ol reversed><li>a<li>b</ol>", Want: "2. a\n1. b"},
		{Name: "a list directly in a list", Input: "<ul><li>a</li><ul><li>b</ul></ul>", Want: "- a\n  - b"},
		{Name: "items in wrappers", Input: "<ol><div><li>a</li></div><div><li>b</li></div></ol>", Want: "1. a\n2. b"},
		{Name: "definitions", Input: "<dl><dt>a<dd>b<dt>c<dd>d</dl>", Want: "**a**\n\nb\n\n**c**\n\nd"},
	})
}

func TestCode(t *testing.T) {
	guesttest.Check(t, Run, []guesttest.Case{
		{
			Name:  "inline",
			Input: "<code>a*b</code> c<code> d </code>e <code><a href=u>T</a> []</code>",
			Want:  "`a*b` c `d` e [`T`](u) `[]`",
		},
		{
			Name:  "block",
			Input: "<pre><code class='x language-go'>if a &lt; b {\n\n\n\t<b>```</b><br>}\n</code></pre>",
			Want:  "````go\nif a < b {\n\n\n\t```\n}\n````",
		},
		{Name: "in a list", Input: "<ul><li>a<pre>b\n c</pre></ul>", Want: "- a\n\n  ```\n  b\n   c\n  ```"},
		{Name: "in a quotation", Input: "<blockquote><pre>a\n b</pre></blockquote>", Want: "> ```\n> a\n>  b\n> ```"},
		{
			Name:  "lines as blocks",
			Input: "<pre><div>a</div><div>2<sup>n</sup> <del>b</del></div></pre>",
			Want:  "```\na\n2^(n) [-b-]\n```",
		},
		{
			Name:  "numbers on each line",
			Input: "<pre><span class=linenos>1</span>a\n<span class=linenos>2</span><span class=ln>b</span></pre>",
			Want:  "```\na\nb\n```",
		},
		{
			Name:  "numbers in a column",
			Input: "<table><td class=linenos><pre>1\n2</pre><td><pre>a\nb</pre></table>",
			Want:  "```\na\nb\n```",
		},
	})
}

func TestLinks(t *testing.T) {
	guesttest.Check(t, Run, []guesttest.Case{
		{
			Name:  "relative",
			Input: `<a href="../c?d=1+2&amp;e=/" title=MARK>x</a> <a href="#節">y</a> <a href="//o.example/(g)">z</a>`,
			Args:  `{"base":"https://example.com/a/b"}`,
			Want:  "[x](https://example.com/c?d=1+2&e=/) [y](https://example.com/a/b#節) [z](https://o.example/(g))",
		},
		{
			Name:  "base with a password, query and fragment",
			Input: "<a href=/c>x</a> <a href=#d>y</a> <a href=/e/../f>z</a>",
			Args:  `{"base":"http://u:p@h.example:81/a?q#old"}`,
			Want:  "[x](http://h.example:81/c) [y](http://h.example:81/a?q#d) [z](http://h.example:81/f)",
		},
		{
			Name:  "base element",
			Input: `<base href="/z/"><base href="/y/"><a href=c>x</a>`,
			Args:  `{"base":"https://example.com/a/b"}`,
			Want:  "[x](https://example.com/z/c)",
		},
		{Name: "relative base", Args: `{"base":"/a"}`, WantErr: "absolute URL"},
		{
			Name:  "an address stays in its brackets",
			Input: `Hi!<a href="a) <b>">x</a>`,
			Want:  `Hi\![x](a%29%20%3Cb%3E)`,
		},
		{
			Name:  "leading nowhere",
			Input: "<a href=' Java\nScript:f()'>a</a> <a name=n>b</a> <a href=u></a>c",
			Want:  "a b c",
		},
		{Name: "over blocks", Input: "<div><a href=u> <h2>a</h2> <p>b</p></a></div>", Want: "## [a](u)\n\nb"},
		{
			Name:  "images",
			Input: `<a href=u><img src=i alt="a]"></a> <img src=d alt=""> <img src="data:," alt=b> <img src=j>`,
			Want:  `[![a\]](i)](u) b ![](j)`,
		},
		{Name: "between images", Input: "a <img src=i alt=b> <img src=j> c", Want: "a ![b](i) ![](j) c"},
	})
}

func TestTables(t *testing.T) {
	guesttest.Check(t, Run, []guesttest.Case{
		{
			Name:  "caption and blocks",
			Input: "<table><caption>c</caption><tr><th>a<th>b<tr><td><code>x|y</code><td><p>1<ul><li>2</table>z",
			Want:  "c\n\n| a | b |\n|---|---|\n| `x\\|y` | 1<br>- 2 |\n\nz",
		},
		{
			Name:  "headings at the side",
			Input: "<table><td>a<td>b<tr><th>c<td>d<td>e",
			Want:  "|  |  |  |\n|---|---|---|\n| a | b |  |\n| c | d | e |",
		},
		{
			Name:  "spans keep columns",
			Input: "<table><tr><th colspan=2>a<th>b<tr><td rowspan=2>c<td>d<td>e<tr><td>f<td>g<tr><td colspan=99>h",
			Want:  "| a |  | b |\n|---|---|---|\n| c | d | e |\n|  | f | g |\n| h |  |  |",
		},
		{
			Name:  "a row that is all spanned",
			Input: "<table><tr><th>a<th>b<tr><td rowspan=2>c<td rowspan=2>d<tr><tr><td>e<td>f",
			Want:  "| a | b |\n|---|---|\n| c | d |\n|  |  |\n| e | f |",
		},
		{
			Name:  "an unseen cell keeps its column",
			Input: "<table><th>a<th>b<tr><td style=opacity:0>MARK<td hidden>MARK<td>c",
			Want:  "| a | b |\n|---|---|\n|  | c |" + leftOut(8),
		},
		{
			Name:  "layout",
			Input: "<table><td>menu<td><table><tr><th>a<th>b<tr><td>1<td>2</table></table>",
			Want:  "menu\n\n| a | b |\n|---|---|\n| 1 | 2 |",
		},
	})
}

func TestCharsets(t *testing.T) {
	const korean, meta = "\xc7\xd1", `<meta charset="euc-kr">`
	ascii := strings.Repeat(" ", 2000)
	guesttest.Check(t, Run, []guesttest.Case{
		{Name: "header", Input: korean, Args: `{"charset":"text/html; charset=EUC-KR"}`, Want: "한"},
		{Name: "name alone", Input: korean, Args: `{"charset":"euc-kr"}`, Want: "한"},
		{Name: "meta", Input: meta + korean, Args: `{"charset":"text/html"}`, Want: "한"},
		{Name: "meta with no header", Input: meta + korean, Want: "한"},
		{
			Name:  "header outranks meta",
			Input: meta + "\xe9",
			Args:  `{"charset":"text/html; charset=latin1"}`,
			Want:  "é",
		},
		{
			Name:  "mark outranks header",
			Input: "\xff\xfe\xe9\x00",
			Args:  `{"charset":"text/html; charset=euc-kr"}`,
			Want:  "é",
		},
		{Name: "UTF-8 mark", Input: "\uFEFFé", Want: "é"},
		{Name: "already decoded", Input: meta + "한", Want: "한"},
		{Name: "undeclared UTF-8 after much ASCII", Input: ascii + "한", Args: `{"charset":"text/html"}`, Want: "한"},
		{
			Name:  "seven-bit encoding",
			Input: "<meta charset=iso-2022-jp>\x1b$B$\"\x1b(B",
			Args:  `{"charset":"text/html"}`,
			Want:  "あ",
		},
		{Name: "damaged UTF-8", Input: "é" + ascii + "\xff", Want: "é \uFFFD"},
		{
			Name:  "plain",
			Input: "<b>caf\xe9</b>\r\n",
			Args:  `{"charset":"text/plain; charset=iso-8859-1","plain":"true"}`,
			Want:  "<b>café</b>\r\n",
		},
		{
			Name:  "plain JSON that holds a meta tag",
			Input: `"<meta charset=euc-kr>한"`,
			Args:  `{"charset":"application/json","plain":true}`,
			Want:  `"<meta charset=euc-kr>한"`,
		},
		{Name: "unknown name", Args: `{"charset":"klingon"}`, WantErr: `"charset" must be`},
	})
}

func TestHostileShapesGiveLinearOutput(t *testing.T) {
	const n = 5000
	for name, page := range map[string]string{
		"quotations":    strings.Repeat("<blockquote>", 500) + strings.Repeat("<p>text", n),
		"lists":         strings.Repeat("<ul><li>", 250) + strings.Repeat("<p>text", n),
		"tables":        strings.Repeat("<table><td>x", 120) + strings.Repeat("<p>text", n),
		"marks":         strings.Repeat("<sup>", 500) + strings.Repeat("<p>some more text", n),
		"one long link": "<a href=" + strings.Repeat("u", n) + ">" + strings.Repeat("<div>x</div>", n),
		"spans":         "<table>" + strings.Repeat("<td colspan=99999 rowspan=99999>x<tr>", n),
		"one wide row":  "<table>" + strings.Repeat("<td>x", n) + strings.Repeat("<tr><td>x", n),
		"brackets":      strings.Repeat("[", 100*n),
	} {
		out, err := Run([]byte(page+"<p>end"), nil)
		if err != nil || !strings.Contains(string(out), "end") || len(out) > 16*len(page) {
			t.Errorf("%s: %d bytes gave %d, with the error %v", name, len(page), len(out), err)
		}
	}
}

func TestHostileShapesAreRefused(t *testing.T) {
	guesttest.Check(t, Run, []guesttest.Case{
		{Name: "deep nesting", Input: strings.Repeat("<div>", 5000), WantErr: "exceeds 512"},
		{
			Name:    "a long link that is never closed",
			Input:   "<p><a href=" + strings.Repeat("u", 5000) + ">" + strings.Repeat("<p>x", 5000),
			WantErr: "unclosed formatting elements",
		},
	})
}

func TestCorpus(t *testing.T) {
	want := map[string][]string{
		"html/guide.html": {
			"# Retrying requests", "| Name | Default |", "```js", "tries < 4 && ready", "left out: ",
		},
		"html/scripts.html":          {"## ساعات العمل", "**九点**", "| 周六 | 10:00–14:00 |", "dziewiątej do piątej"},
		"html/notice.shift_jis.html": {"# 点検のお知らせ", "- ソフトの更新"},

		// Real pages, which may be absent.
		"html/ko-httpd-urlmapping.euc-kr.html": {"파일시스템"},
		"html/en-httpd-caching.html":           {"# Caching Guide"},
		"html/ja-rust-book-strings.html":       {"```rust"},
		"html/en-wikipedia-3.html":             {`\dagger`},
	}
	for name, page := range corpustest.Read(t, "html/*.html") {
		out, err := Run(page, nil)
		if err != nil || !utf8.Valid(out) || len(out) < len(page)/40 {
			t.Errorf("%s: %d bytes gave %d, with the error %v; want its text in UTF-8", name, len(page), len(out), err)
		}
		for _, text := range want[name] {
			if !strings.Contains(string(out), text) {
				t.Errorf("%s: the output lacks %q", name, text)
			}
		}
		for _, hidden := range []string{"function(", "UNSEEN"} {
			if strings.Contains(string(out), hidden) {
				t.Errorf("%s: the output holds %q, from a script or hidden text", name, hidden)
			}
		}
	}
}
