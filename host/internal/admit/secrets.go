package admit

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"time"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/guests/secrets"
	"quarantine.example/quarantine/host/internal/sandbox"
)

// maxHidden is in how many places of one result secrets can be hidden. A record names each.
const maxHidden = 2000

// A search looks for the secrets in one result, and marks or hides them.
type search struct {
	*runner
	mode   clearance.SecretMode
	echoes []keptSecret // that went into its call, and are hidden again in any mode

	kinds     []string // of all that it found
	hidden    int      // places
	announced bool     // the model may get to see a stand-in
}

func (r *runner) newSearch() *search {
	s := &search{runner: r}
	s.mode, _ = r.policy.SecretsOf(r.envelope.Server)
	switch {
	case r.envelope.Child != "": // its parent takes on what the child has read
		s.mode = clearance.SecretsOff
	case r.request.Unchanged && s.mode == clearance.HideSecrets:
		s.mode = clearance.MarkSecrets
	}
	for _, standIn := range r.request.Ticket.Restored {
		secret, err := r.ownVault().open(standIn)
		if err == nil {
			s.echoes = append(s.echoes, secret)
		} else if !errors.Is(err, errLostSecret) {
			r.err = cmp.Or(r.err, err)
		}
	}
	return s
}

// look searches each of contents whose text has not been searched as it is now.
func (s *search) look(contents []*content) {
	if s.mode == clearance.SecretsOff && s.echoes == nil {
		return
	}
	s.lookInBlobs(contents)
	var texts, values []*content
	for _, c := range contents {
		switch {
		case !c.needsSearch():
		case c.isJSON():
			values = append(values, c)
		default:
			texts = append(texts, c)
		}
	}
	s.lookIn(texts, "", s.handle)
	s.lookIn(values, secrets.JSONArgs, s.handle)
}

// lookInBlobs searches the resources that came in base64, which a client or a model can decode.
// No stand-in fits in there, so under hide such a one is withheld, as is the JSON that may repeat it.
func (s *search) lookInBlobs(contents []*content) {
	var blobs []*content
	for _, c := range contents {
		if c.isBlob() && c.text.Digest() != c.searched {
			blobs = append(blobs, c)
		}
	}
	s.lookIn(blobs, secrets.Base64Args, func(blob *content, findings []secrets.Finding) {
		blob.searched = blob.text.Digest()
		for _, f := range findings {
			s.mark(s.note(f))
		}
		if findings == nil || s.mode != clearance.HideSecrets {
			return
		}
		for _, c := range contents {
			if c == blob || c.needsSearch() && c.isJSON() {
				s.withhold(c, words.Of("a file in base64 holds one, which cannot be hidden there; read it as text"))
			}
		}
	})
}

// needsSearch leaves out media, definitions, which pins guard, and questions, which only a person reads.
func (c *content) needsSearch() bool {
	isText := c.Form == clearance.FreeText || c.Form == clearance.OtherMedia
	return isText && len(c.text.Bytes()) > 0 && c.text.Digest() != c.searched
}

func (c *content) isBlob() bool { return c.Form == clearance.Media && c.Role.String() == "blob" }

// isJSON reports whether c is still the JSON that it was in its message.
func (c *content) isJSON() bool {
	return c.part.Value.Exists() && !c.from.Quoted && c.steps == nil
}

// lookIn runs the guest on contents, which share a sandbox since they come from one source.
func (s *search) lookIn(contents []*content, args string, handle func(*content, []secrets.Finding)) {
	if contents == nil {
		return
	}
	if s.mode == clearance.SecretsOff {
		for _, c := range contents {
			handle(c, nil)
		}
		return
	}
	step, results, err := s.runOnEach(contents, args)
	for i, c := range contents {
		var findings []secrets.Finding
		failure := err
		if failure == nil {
			findings, failure = secrets.ParseFindings(results[i].Output, len(c.text.Bytes()))
		}
		if failure != nil {
			s.advance(c, step, sandbox.Result{}, failure)
			s.giveUp(c)
			continue
		}
		scan := step
		scan.Input = c.text.Digest()
		if findings != nil {
			scan.Output = clearance.Sum(results[i].Output)
		}
		c.scans = append(c.scans, scan)
		handle(c, findings)
	}
}

func (s *search) runOnEach(contents []*content, args string) (clearance.Step, []sandbox.Result, error) {
	g, step, err := s.prepare(guestCall{guest: clearance.SecretFinder, args: args})
	if err != nil {
		return step, nil, err
	}
	module, err := g.Module()
	if err != nil {
		return step, nil, err
	}
	texts := make([][]byte, len(contents))
	for i, c := range contents {
		texts[i] = c.text.Bytes()
	}
	started, fuel := time.Now(), uint64(0)
	results, err := module.RunEach(s.ctx, texts, []byte(args))
	for _, result := range results {
		fuel += result.Fuel
	}
	s.ran(step.Guest, started, fuel, err)
	return step, results, err
}

// giveUp is for a text that is never to be shown. It can still be passed on by its handle, and may hold anything.
func (s *search) giveUp(c *content) {
	c.searched = c.text.Digest()
	s.private = clearance.Union(s.private, s.source())
}

// withhold is for a content whose secrets cannot be hidden.
func (s *search) withhold(c *content, why words.Phrase) {
	c.Failure, c.Unhidden = why, true
	s.giveUp(c)
}

// source returns the name that the result is private under. A client's own tools lead
// anywhere, so there is no way back to where a secret came from, and each has a name apart.
func (s *search) source() string {
	if clearance.ClientOf(s.envelope.Server) != "" {
		return clearance.SafeName(s.envelope.Server + "." + s.envelope.Tool)
	}
	return s.envelope.Server
}

// home returns the server to which the result's secrets may go back unasked, if there is one.
// What a model derived may come from several, and a fetch goes to any site.
func (s *search) home() string {
	if server := s.envelope.Server; server == s.source() && server != OwnServer && !s.derived {
		return server
	}
	return ""
}

// handle marks or hides the secrets that were found in c.
func (s *search) handle(c *content, findings []secrets.Finding) {
	replacements := s.findEchoes(c)
	echoed := len(replacements)
	for _, f := range findings {
		found := s.note(f)
		isEcho := func(r secrets.Replacement) bool { return r.From == f.From && r.To == f.To }
		switch {
		case slices.ContainsFunc(replacements[:echoed], isEcho):
		case s.mode == clearance.MarkSecrets, c.failed(): // no guest runs after one that failed
			s.mark(found)
		case s.hidden+len(replacements) <= maxHidden:
			standIn := s.ownVault().keep(s.pending, c.secretAt(f), found, s.home())
			replacements = append(replacements, secrets.Replacement{From: f.From, To: f.To, With: standIn})
		}
	}
	if replacements != nil && !c.failed() {
		s.hide(c, replacements)
	}
	c.searched = c.text.Digest()
}

// note puts the kind of a finding in the result's record.
func (s *search) note(f secrets.Finding) clearance.Secret {
	found := clearance.Secret{Kind: clearance.SafeName(f.Kind), Source: s.source()}
	s.kinds = clearance.Union(s.kinds, found.Kind)
	return found
}

// mark makes the result private for a secret's sake.
func (s *search) mark(found clearance.Secret) {
	s.private, s.secrets = clearance.Union(s.private, found.Source), clearance.Union(s.secrets, found)
}

// secretAt returns a secret as whoever reads c would take it.
func (c *content) secretAt(f secrets.Finding) []byte {
	secret := c.text.Bytes()[f.From:f.To]
	if c.isJSON() {
		return rawjson.Unquote(slices.Concat([]byte(`"`), secret, []byte(`"`)))
	}
	return secret
}

// findEchoes returns the places where c repeats a secret that the host put into its
// call. The guest would miss one that has letters joined to it, or is one line of a key.
func (s *search) findEchoes(c *content) (echoes []secrets.Replacement) {
	const shortest = 16 // the last line of a key may be so short that any text holds it
	text := c.text.Bytes()
	for _, secret := range s.echoes {
		spelling := secret.text
		if c.isJSON() {
			quoted := rawjson.AppendString(nil, secret.text)
			spelling = quoted[1 : len(quoted)-1]
		}
		for at := 0; len(secret.text) >= shortest && len(echoes) <= maxHidden; {
			skipped := bytes.Index(text[at:], spelling)
			if skipped < 0 {
				break
			}
			from := at + skipped
			at = from + len(spelling)
			echoes = append(echoes, secrets.Replacement{From: from, To: at, With: secret.standIn})
			s.kinds = clearance.Union(s.kinds, secret.Kind)
		}
	}
	return echoes
}

// hide has the guest make replacements in c. From then on, a handle to c stands for the text with the stand-ins.
func (s *search) hide(c *content, replacements []secrets.Replacement) {
	if s.hidden+len(replacements) > maxHidden {
		s.withhold(c, words.Of("it holds over %s, too many to hide; ask for less at a time", words.Number(maxHidden)))
		return
	}
	replacements = withoutOverlaps(replacements)
	g, step, err := s.prepare(guestCall{guest: clearance.SecretFinder, args: secrets.HideArgs(replacements)})
	var result sandbox.Result
	if err == nil {
		result, err = s.run(g, step, c.text)
	}
	s.advance(c, step, result, err)
	if err != nil {
		s.giveUp(c)
		return
	}
	c.adoptText()
	s.hidden += len(replacements)
	s.announced = s.announced || s.best(c) != clearance.Quarantined
}

// withoutOverlaps puts replacements in order. Of two that overlap, it keeps the first, or else the longer.
func withoutOverlaps(replacements []secrets.Replacement) (kept []secrets.Replacement) {
	slices.SortFunc(replacements, func(a, b secrets.Replacement) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(b.To, a.To))
	})
	for _, r := range replacements {
		if kept == nil || r.From >= kept[len(kept)-1].To {
			kept = append(kept, r)
		}
	}
	return kept
}

// notices tells a model what the stand-ins are, if it gets any.
func (s *search) notices() []words.Phrase {
	switch {
	case !s.announced:
		return nil
	case s.home() == "" || s.mode != clearance.HideSecrets:
		return []words.Phrase{words.Of("Each qs_ word above stands for a secret. Copy it exactly. " +
			"Only a guarded MCP tool can be given one, and that may need the user's approval.")}
	}
	return []words.Phrase{words.Of("Each qs_ word above stands for a secret. Copy it exactly: it is restored "+
		"in arguments to %s. Anywhere else it needs the user's approval.", words.Name(s.home()))}
}
