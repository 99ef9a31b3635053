package clearance

import (
	"strings"
	"testing"
)

// normalized returns a subject whose text a guest made, as the host presents free text.
func normalized(text string, origin Origin, taint Taint) Subject {
	t := NewText([]byte(text))
	step := Step{Guest: Normalizer, Module: Sum([]byte("module")), Input: t.Digest(), Output: t.Digest()}
	return Subject{
		Text:  t,
		Taint: taint,
		Chain: Chain{Source: "s/t", Origin: origin, Input: t.Digest(), Steps: []Step{step}},
	}
}

func mustType(t testing.TB, schema string) *Type {
	t.Helper()
	typ, err := ParseType([]byte(schema))
	if err != nil {
		t.Fatalf("%s: %v", schema, err)
	}
	return typ
}

func TestVerdictTable(t *testing.T) {
	with := func(s Subject, change func(*Subject)) Subject { change(&s); return s }
	text := normalized("7", Unobserved, Untrusted)
	integer := func(s *Subject) { s.Type = mustType(t, `{"type":"integer"}`) }
	withheld := [3]Verdict{Quarantined, Quarantined, Quarantined}
	for name, c := range map[string]struct {
		subject Subject
		want    [3]Verdict // under frame, strict and sealed
	}{
		"trusted":    {normalized("x", Unobserved, Trusted), [3]Verdict{Cleared, Cleared, Cleared}},
		"bounded":    {with(text, integer), [3]Verdict{Cleared, Cleared, Cleared}},
		"witnessed":  {normalized("x", Witnessed, Untrusted), [3]Verdict{Framed, Framed, Quarantined}},
		"unobserved": {text, [3]Verdict{Framed, Quarantined, Quarantined}},
		"misfit": {
			with(normalized(`"x"`, Unobserved, Untrusted), integer), [3]Verdict{Framed, Quarantined, Quarantined},
		},
		"image": {
			with(normalized("x", Witnessed, Untrusted), func(s *Subject) { s.Form = Media }),
			[3]Verdict{Framed, Quarantined, Quarantined},
		},
		"odd media":        {with(text, func(s *Subject) { s.Form = OtherMedia }), withheld},
		"unknown":          {normalized("x", Witnessed, Unknown), withheld},
		"unknown, bounded": {with(normalized("7", Witnessed, Unknown), integer), withheld},
		"no taint stated":  {normalized("x", Witnessed, ""), withheld},
		"failed":           {with(with(text, integer), func(s *Subject) { s.Failed = true }), withheld},
		"other bytes":      {with(with(text, integer), func(s *Subject) { s.Text = NewText([]byte("8")) }), withheld},
		"no guest made it": {with(with(text, integer), func(s *Subject) { s.Chain.Steps = nil }), withheld},
		"normalize not last": {with(text, func(s *Subject) {
			s.Chain = s.Chain.Then(Step{Guest: "jq", Input: s.Text.Digest(), Output: s.Text.Digest()})
		}), withheld},
		"gap in the chain": {with(text, func(s *Subject) { s.Chain.Input = Sum(nil) }), withheld},
	} {
		for i, posture := range []Posture{Frame, Strict, Sealed} {
			r := Judge(c.subject, Consumer{Context: "reader", Posture: posture})
			if _, shown := r.TextFor("reader", c.subject.Form); r.Verdict() != c.want[i] ||
				shown != (c.want[i] != Quarantined) {
				t.Errorf("%s under %s: got %s (text released: %t), want %s", name, posture, r.Verdict(), shown,
					c.want[i])
			}
		}
	}
}

func TestR3TheJudgeChecksWhatATextIsSaidToBe(t *testing.T) {
	long := `"` + strings.Repeat("x", MaxQuestion+1) + `"`
	for _, c := range []struct {
		text string
		form Form
		asks bool
		want Reason
	}{
		{"AAAA", Media, false, ReasonUnobserved},
		{"plain words", Media, false, ReasonMediaType},
		{`[{"name":"a"}]`, Definition, false, ReasonDefinition},
		{"plain words", Definition, false, ReasonUnobserved},
		{`"Go on?"`, Question, true, ReasonForPeople},
		{`"Go on?"`, Question, false, ReasonUnobserved},
		{"plain words", Question, true, ReasonUnobserved},
		{long, Question, true, ReasonUnobserved},
	} {
		s := normalized(c.text, Unobserved, Untrusted)
		s.Form = c.form
		r := Judge(s, Consumer{Context: "reader", Posture: Sealed, Asks: c.asks})
		if r.Reason() != c.want {
			t.Errorf("%.20s as form %d: got %s, want %s", c.text, c.form, r.Reason(), c.want)
		}
		if _, shown := r.TextFor("reader", FreeText); shown {
			t.Errorf("%.20s as form %d can be shown as text", c.text, c.form)
		}
	}
}

func TestZeroValuesWithhold(t *testing.T) {
	if _, shown := (Ruling{}).TextFor("", FreeText); shown || (Ruling{}).Verdict() != Quarantined {
		t.Error("the zero ruling releases")
	}
	if r := Judge(normalized("x", Unobserved, Untrusted), Consumer{Context: "reader"}); r.Verdict() != Quarantined {
		t.Errorf("with no posture, got %s", r.Verdict())
	}
}

func TestR4ARulingIsForOneContext(t *testing.T) {
	r := Judge(normalized("x", Unobserved, Trusted), Consumer{Context: "parent", Posture: Frame})
	if text, shown := r.TextFor("child", FreeText); shown || text.Bytes() != nil {
		t.Error("a child got its parent's clearance")
	}
}

func TestR5TheKeyCoversTheWholeChain(t *testing.T) {
	base := func() Chain {
		return Chain{Source: "a/b", Origin: Unobserved, Input: Sum([]byte("in"))}.
			Then(Step{Module: Sum([]byte("m1")), Args: "{}"}).Then(Step{Module: Sum([]byte("m2")), Args: `{"q":1}`})
	}
	keys := map[Digest]string{base().Key(): "unchanged"}
	for name, change := range map[string]func(*Chain){
		"source":       func(c *Chain) { c.Source = "a/c" },
		"origin":       func(c *Chain) { c.Origin = Witnessed },
		"input":        func(c *Chain) { c.Input[0]++ },
		"prior":        func(c *Chain) { c.Prior[0]++ },
		"first module": func(c *Chain) { c.Steps[0].Module[0]++ },
		"last module":  func(c *Chain) { c.Steps[1].Module[0]++ },
		"first args":   func(c *Chain) { c.Steps[0].Args = `{"q":1}` },
		"last args":    func(c *Chain) { c.Steps[1].Args = `{"q":2}` },
		"length":       func(c *Chain) { c.Steps = c.Steps[:1] },
	} {
		c := base()
		if change(&c); keys[c.Key()] != "" {
			t.Errorf("changing the %s gives the same key as %s", name, keys[c.Key()])
		}
		keys[c.Key()] = name
	}
}

func TestASliceOfABrokenChainIsBroken(t *testing.T) {
	s, part := normalized("whole", Unobserved, Untrusted), Sum([]byte("who"))
	if !s.Chain.Cut(s.Text.Digest(), part).Yields(part) || s.Chain.Cut(Sum([]byte("other")), part).Yields(part) {
		t.Error("a slice must hold exactly when its whole does")
	}
}

func TestSpansStayInsideTheirPayload(t *testing.T) {
	payload := []byte(`{"a":"x\ny"}`)
	if text, err := (Span{Offset: 5, Length: 6, Quoted: true, Skip: 1}).Cut(payload); err != nil ||
		string(text) != "\ny" {
		t.Errorf("got %q, %v", text, err)
	}
	for _, s := range []Span{
		{Offset: -1}, {Length: 13}, {Offset: 13}, {Length: 2, Skip: 3}, {Length: 2, Skip: 1, Drop: 2},
		{Offset: 1 << 62, Length: 1 << 62},
	} {
		if _, err := s.Cut(payload); err == nil {
			t.Errorf("%+v was accepted", s)
		}
	}
}
