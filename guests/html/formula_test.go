package html

import (
	"testing"

	"quarantine.example/quarantine/guests/internal/guesttest"
)

func TestMathML(t *testing.T) {
	guesttest.Check(t, Run, []guesttest.Case{
		{Name: "fraction", Input: "<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", Want: `$\frac{1}{2}$`},
		{
			Name:  "roots",
			Input: "<math><msqrt><mi>x</mi></msqrt><mo>-</mo><mroot><mi>y</mi><mn>3</mn></mroot></math>",
			Want:  `$\sqrt{x}-\sqrt[3]{y}$`,
		},
		{
			Name:  "power of a sum",
			Input: "<math><msup><mrow><mi>a</mi><mo>+</mo><mi>b</mi></mrow><mn>2</mn></msup></math>",
			Want:  "${a+b}^{2}$",
		},
		{
			Name:  "limits",
			Input: "<math><munderover><mo>∑</mo><mi>i</mi><mi>n</mi></munderover><mi>sin</mi><mi>i</mi></math>",
			Want:  `$∑_{i}^{n}\mathrm{sin}i$`,
		},
		{
			Name:  "binomial",
			Input: "<math><mfrac linethickness=0px><mi>n</mi><mi>k</mi></mfrac></math>",
			Want:  `${n\atop k}$`,
		},
		{
			Name: "matrix",
			Input: `<math><mfenced open="{" close=""><mtable><mtr><mtd><mn>1</mn></mtd><mtd><mn>2</mn></mtd>` +
				"</mtr><mtr><mtd><mi mathvariant=bold>v</mi></mtd></mtr></mtable></mfenced></math>",
			Want: `$\{\begin{matrix}1 & 2 \\ \mathbf{v}\end{matrix}$`,
		},
		{
			Name: "an annotation is not shown",
			Input: "<math><semantics><msup><mi>x</mi><mn>2</mn></msup>" +
				`<annotation encoding="application/x-tex">MARK</annotation></semantics></math>`,
			Want: "$x^{2}$",
		},
	})
}

func TestFormulasComeOutOnce(t *testing.T) {
	guesttest.Check(t, Run, []guesttest.Case{
		{
			Name: "KaTeX",
			Input: "<span class=katex><span class=katex-mathml><math><semantics><msup><mi>x</mi><mn>2</mn>" +
				`</msup><annotation encoding="application/x-tex">MARK</annotation></semantics></math></span>` +
				"<span class=katex-html aria-hidden=true>x2</span></span>",
			Want: "$x^{2}$",
		},
		{
			Name:  "KaTeX without MathML",
			Input: "a<span class=katex><span class=katex-html aria-hidden=true>x2</span></span>",
			Want:  "a" + leftOut(2),
		},
		{
			Name: "MathJax 2",
			Input: "<span class=MathJax_Preview>x2</span><span class=MathJax>x2<math><semantics><msup><mi>x" +
				`</mi><mn>2</mn></msup><annotation encoding="application/x-tex">MARK</annotation>` +
				`</semantics></math></span><script type="math/tex">x^2</script>`,
			Want: "$x^2$",
		},
		{
			Name: "MathJax 3",
			Input: "<mjx-container><mjx-math aria-hidden=true>x2</mjx-math><mjx-assistive-mml><math><semantics>" +
				`<msup><mi>x</mi><mn>2</mn></msup><annotation encoding="application/x-tex">MARK</annotation>` +
				"</semantics></math></mjx-assistive-mml></mjx-container>",
			Want: "$x^{2}$",
		},
		{
			Name:  "MathJax 4",
			Input: `<mjx-container><svg><g data-latex="x^2"><g data-latex="x"/></g></svg></mjx-container>`,
			Want:  "$x^2$",
		},
		{
			Name:  "MathJax with only glyphs",
			Input: "<mjx-container><svg><path/></svg></mjx-container>",
			Want:  `$\text{[formula left out]}$`,
		},
		{
			Name: "Wikipedia",
			Input: `<span class=mwe-math-mathml-inline style="display: none"><math><semantics><msup><mi>x</mi>` +
				`<mn>2</mn></msup><annotation encoding="application/x-tex">MARK</annotation></semantics>` +
				`</math></span><img class=mwe-math-fallback-image-inline aria-hidden=true src=u alt="x^{2}">`,
			Want: "$x^{2}$",
		},
	})
}
