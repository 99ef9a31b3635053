package clearance

// Consumer is the one context that a ruling is for (R4).
type Consumer struct {
	Context string
	Posture Posture
}

// Reason says why a verdict was given.
type Reason string

// The reasons for a verdict.
const (
	ReasonTrusted    Reason = "trusted"
	ReasonBounded    Reason = "bounded"
	ReasonWitnessed  Reason = "witnessed"
	ReasonUnobserved Reason = "unobserved"
	ReasonDefinition Reason = "definition"
	ReasonForPeople  Reason = "for-people"
	ReasonUnknown    Reason = "unknown-taint"
	ReasonFailed     Reason = "guest-failed"
	ReasonBroken     Reason = "broken-chain"
	ReasonMediaType  Reason = "unknown-media"
)

// Form says what kind of thing is being judged.
type Form int

// The forms.
const (
	FreeText   Form = iota
	Media           // an image, audio or a blob of a known type, which no guest rewrites
	OtherMedia      // one whose type or encoding the host does not know
	Definition      // instructions or a definition, which pins guard instead
	Question        // an elicitation, which only a person reads
)

// Subject is content put before the judge.
type Subject struct {
	Text   Text
	Chain  Chain
	Taint  Taint
	Form   Form
	Failed bool  // a guest failed on it, or on what it was derived from
	Type   *Type // what the consumer's side declared, if anything
}

// Ruling is the judge's decision. The zero value withholds.
type Ruling struct {
	verdict  Verdict
	reason   Reason
	consumer string
	text     Text
}

// Judge decides how s is shown to one consumer.
func Judge(s Subject, to Consumer) Ruling {
	r := Ruling{consumer: to.Context}
	r.verdict, r.reason = Table(s, to.Posture)
	intact := s.Chain.Yields(s.Text.digest) && to.Context != ""
	steps := s.Chain.Steps
	if s.Type != nil && !s.Failed && s.Taint.Within(Untrusted) && intact && s.Chain.guestMade() {
		if value, ok := s.Type.canonical(s.Text.bytes); ok {
			return Ruling{Cleared, ReasonBounded, to.Context, NewText(value)}
		}
	}
	switch {
	case r.verdict == Quarantined:
	case !intact, s.Form != Media && (len(steps) == 0 || steps[len(steps)-1].Guest != Normalizer):
		r.verdict, r.reason = Quarantined, ReasonBroken
	default:
		r.text = s.Text
	}
	return r
}

// Table is the best verdict that s can get unless it fits a bounded type. It
// releases nothing, and tells a caller whether normalizing s is worth the work.
func Table(s Subject, p Posture) (Verdict, Reason) {
	switch {
	case s.Failed:
		return Quarantined, ReasonFailed
	case s.Form == Definition:
		return Cleared, ReasonDefinition
	case s.Form == Question:
		return Cleared, ReasonForPeople
	case !s.Taint.Within(Untrusted):
		return Quarantined, ReasonUnknown
	case s.Form == OtherMedia:
		return Quarantined, ReasonMediaType
	case s.Taint == Trusted:
		return Cleared, ReasonTrusted
	case s.Chain.Origin == Witnessed && s.Form == FreeText:
		if p == Frame || p == Strict {
			return Framed, ReasonWitnessed
		}
		return Quarantined, ReasonWitnessed
	case p == Frame:
		return Framed, ReasonUnobserved
	}
	return Quarantined, ReasonUnobserved
}

// Verdict returns how the content is shown.
func (r Ruling) Verdict() Verdict { return r.verdict.Worse(Cleared) }

// Reason returns why.
func (r Ruling) Reason() Reason { return r.reason }

// TextFor returns what may be shown to a context: nothing, unless the ruling
// releases text and is for that very context.
func (r Ruling) TextFor(context string) (Text, bool) {
	if r.Verdict() == Quarantined || r.consumer != context {
		return Text{}, false
	}
	return r.text, true
}

// Slice returns the same ruling on bytes from to to of its text.
func (r Ruling) Slice(from, to int) Ruling {
	if r.Verdict() != Quarantined && to-from != len(r.text.bytes) {
		r.text = NewText(r.text.bytes[from:to])
	}
	return r
}

// Exposure is what releasing r does to its consumer: Untrusted taints it.
func (r Ruling) Exposure() Taint {
	switch {
	case r.verdict == Framed:
		return Untrusted
	case r.reason == ReasonBounded:
		return Bounded
	}
	return Trusted
}
