package html

import (
	"strings"
	"testing"
	"unicode/utf8"

	"quarantine.example/quarantine/guests/corpustest"
	"quarantine.example/quarantine/guests/internal/guesttest"
)

func TestMarkdown(t *testing.T) {
	const base = `{"base":"https://example.com/a/b"}`
	guesttest.Check(t, Run, []guesttest.Case{
		{Name: "empty"},
		{Name: "blocks", Input: "<h1>A <br>b</h1>\n<p>c\n  d &amp; e<p>f<br>g<br><br>h<hr><h3><div>i</div></h3>", Want: "# A b\n\nc d & e\n\nf  \ng\n\nh\n\n---\n\n### i"},
		{Name: "title stands in for h1", Input: "<head><title>T</title></head><h2>x</h2>", Want: "# T\n\n## x"},
		{Name: "title yields to h1", Input: "<title>T</title><h1>x</h1>", Want: "# x"},
		{Name: "emphasis", Input: "a<b> b <i>c</i> </b><em></em>d <del>e</del>", Want: "a **b *c*** d ~~e~~"},
		{Name: "misnested emphasis", Input: "<b>a <i>b</b> c</i><p><b>d<p>e", Want: "**a *b*** *c*\n\n**d**\n\n**e**"},
		{Name: "superscript", Input: "10<sup>2</sup> H<sub>2</sub>O", Want: "10^2 H2O"},
		{Name: "text stays text", Input: "<p># a*b* [x](y) snake_case _z_ &lt;b&gt; 1 &lt; 2 &amp;lt;<p>1. n<p>- m<p>-5", Want: "\\# a\\*b\\* \\[x\\](y) snake_case \\_z\\_ \\<b> 1 < 2 \\&lt;\n\n1\\. n\n\n\\- m\n\n-5"},
		{Name: "lists", Input: "<p>a<ul><li>b<ol start=9><li><p>c</p><li><p>d</p><p>e</ol><li><li><input type=checkbox checked>f</ul>g", Want: "a\n\n- b\n  9. c\n  10. d\n\n      e\n- [x] f\n\ng"},
		{Name: "quotation", Input: "a<blockquote><p>b<p>c<ul><li>d</ul></blockquote>e", Want: "a\n\n> b\n>\n> c\n>\n> - d\n\ne"},
		{Name: "inline code", Input: "<code>a*b</code> <code>`c</code> <code><a href=u>T</a>[]</code>", Want: "`a*b` `` `c `` [`T`](u)`[]`"},
		{Name: "code block", Input: "<pre><code class='x language-go'>\nif a &lt; b {\n\n\t<b>```</b><br>}\n</code></pre>", Want: "````go\nif a < b {\n\n\t```\n}\n````"},
		{Name: "code block in a list", Input: "<ul><li>a<pre>b\n\n c</pre></ul>", Want: "- a\n\n  ```\n  b\n\n   c\n  ```"},

		{Name: "links", Input: `<a href="../c?d=1&amp;e">x</a> <a href="#f">y</a> <a href="//o.example/(g)">z</a>`, Args: base, Want: "[x](https://example.com/c?d=1&e) [y](https://example.com/a/b#f) [z](https://o.example/(g))"},
		{Name: "base with a password, query and fragment", Input: `<a href=/c>x</a> <a href=#d>y</a> <a href=/e/../f>z</a>`, Args: `{"base":"http://u:p@h.example:81/a?q#old"}`, Want: "[x](http://h.example:81/c) [y](http://h.example:81/a?q#d) [z](http://h.example:81/f)"},
		{Name: "base element", Input: `<base href="/z/"><base href="/y/"><a href=c>x</a>`, Args: base, Want: "[x](https://example.com/z/c)"},
		{Name: "an address stays in its brackets", Input: `Hi!<a href="a) <b>">x</a>`, Want: `Hi\![x](a%29%20%3Cb%3E)`},
		{Name: "links that lead nowhere", Input: "<a href=' Java\nScript:f()'>a</a> <a name=n>b</a> <a href=u></a>c", Want: "a b c"},
		{Name: "a link over blocks", Input: "<a href=u><h2>a</h2><p>b</a>", Want: "## [a](u)\n\nb"},
		{Name: "images", Input: `<a href=u><img src=i alt="a]"></a> <img src=d alt=""> <img src="data:," alt=b> <img src=j>`, Want: `[![a\]](i)](u) b ![](j)`},
		{Name: "MediaWiki formula", Input: `<img class="mwe-math-fallback-image-inline" aria-hidden=true src=u alt="x_{1}">`, Want: "`x_{1}`"},
		{Name: "relative base", Args: `{"base":"/a"}`, WantErr: "absolute URL"},

		{Name: "table", Input: "<table><caption>c</caption><tr><th>a<th>b<tr><td>x|y<td><p>1<p><b>2</table>z", Want: "c\n\n| a | b |\n| --- | --- |\n| x\\|y | 1<br>**2** |\n\nz"},
		{Name: "table with no header", Input: "<table><td>a<td>b<tr><td>c<td>d<td>e", Want: "| | | |\n| --- | --- | --- |\n| a | b |\n| c | d | e |"},
		{Name: "spans keep columns", Input: "<table><tr><th colspan=2>a<th>b<tr><td rowspan=2>c<td>d<td>e<tr><td>f<td>g", Want: "| a | | b |\n| --- | --- | --- |\n| c | d | e |\n| | f | g |"},
		{Name: "layout table", Input: "<table><td>menu<td><table><tr><th>a<th>b<tr><td>1<td>2</table></table>", Want: "menu\n\n| a | b |\n| --- | --- |\n| 1 | 2 |"},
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
		{Name: "header outranks meta", Input: meta + "\xe9", Args: `{"charset":"text/html; charset=latin1"}`, Want: "é"},
		{Name: "mark outranks header", Input: "\xff\xfe\xe9\x00", Args: `{"charset":"text/html; charset=euc-kr"}`, Want: "é"},
		{Name: "UTF-8 mark", Input: "\uFEFFé", Want: "é"},
		{Name: "already decoded", Input: meta + "한", Want: "한"},
		{Name: "undeclared UTF-8 after much ASCII", Input: ascii + "한", Args: `{"charset":"text/html"}`, Want: "한"},
		{Name: "seven-bit encoding", Input: "<meta charset=iso-2022-jp>\x1b$B$\"\x1b(B", Args: `{"charset":"text/html"}`, Want: "あ"},
		{Name: "damaged UTF-8", Input: "é" + ascii + "\xff", Want: "é \uFFFD"},
		{Name: "plain", Input: "<b>caf\xe9</b>\r\n", Args: `{"charset":"text/plain; charset=iso-8859-1","plain":"true"}`, Want: "<b>café</b>\r\n"},
		{Name: "plain JSON that holds a meta tag", Input: `"<meta charset=euc-kr>한"`, Args: `{"charset":"application/json","plain":true}`, Want: `"<meta charset=euc-kr>한"`},
		{Name: "unknown name", Args: `{"charset":"klingon"}`, WantErr: `"charset" must be`},
	})
}

func TestOutputIsLinearInNesting(t *testing.T) {
	const n = 5000
	for _, unit := range []string{"<div>x", "<blockquote>x", "<ul><li>x", "<table><td>x", "<b><p>x", "<svg></q>", "<td colspan=99999 rowspan=99999>x<tr>"} {
		page := "<table><td><a href=" + strings.Repeat("u", n) + ">" + strings.Repeat(unit, n) + "<p>end"
		out, err := Run([]byte(page), nil)
		if err != nil || !strings.Contains(string(out), "end") || len(out) > 16*len(page) {
			t.Errorf("%s: %d bytes gave %d, with the error %v", unit, len(page), len(out), err)
		}
	}
}

func TestCorpus(t *testing.T) {
	want := map[string][]string{
		"html/guide.html":            {"# Retrying requests", "| Name | Default |", "```js", "tries < 4 && ready"},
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
