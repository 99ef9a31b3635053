package cache

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"quarantine.example/quarantine/cache/internal/crypt"
	"quarantine.example/quarantine/cache/internal/engine"
	"quarantine.example/quarantine/clearance"
)

// The log is kept for good, so what a record quotes of a call is stored as payloads, and the record has their
// digests. The quotes are guests' arguments, and the origins and parameters that holds name.

// withoutQuotes returns r as the log holds it, and the payloads that it names instead. r is unchanged.
func withoutQuotes(r clearance.Record) (_ clearance.Record, quotes []clearance.Text) {
	if r.Request != nil && slices.ContainsFunc(slices.Concat(r.Request.Holds, r.Request.Waived), quotesCall) {
		request := *r.Request
		data, _ := json.Marshal([][]clearance.Hold{request.Holds, request.Waived}, lenient) // it cannot fail
		quotes = append(quotes, clearance.NewText(data))
		request.Subjects = quotes[0].Digest()
		request.Holds, request.Waived = withoutSubjects(request.Holds), withoutSubjects(request.Waived)
		r.Request = &request
	}
	if r.Result == nil || !slices.ContainsFunc(r.Result.Blocks, hasArgs) {
		return r, quotes
	}
	result, digests := *r.Result, map[string]clearance.Digest{}
	result.Blocks = slices.Clone(result.Blocks)
	for i, block := range result.Blocks {
		steps := slices.Clone(block.Steps)
		for n, step := range steps {
			if !quotesArgs(step) {
				continue
			}
			if _, known := digests[step.Args]; !known {
				args := clearance.NewText([]byte(step.Args))
				digests[step.Args] = args.Digest()
				quotes = append(quotes, args)
			}
			steps[n].Args, steps[n].ArgsPayload = "", digests[step.Args]
		}
		result.Blocks[i].Steps = steps
	}
	r.Result = &result
	return r, quotes
}

func quotesArgs(s clearance.Step) bool { return s.Args != "" && s.Args != "{}" }

func hasArgs(b clearance.Block) bool { return slices.ContainsFunc(b.Steps, quotesArgs) }

// quotesCall reports whether a model may have written any of h. The private rule's subject is a server's name.
func quotesCall(h clearance.Hold) bool {
	return h.To != "" || h.Subject != "" && h.Rule != clearance.RulePrivate
}

func withoutSubjects(holds []clearance.Hold) []clearance.Hold {
	holds = slices.Clone(holds)
	for i, h := range holds {
		if quotesCall(h) {
			holds[i] = clearance.Hold{Rule: h.Rule}
		}
	}
	return holds
}

// restoreQuotes undoes withoutQuotes, as far as the payloads can still be read.
func (v *View) restoreQuotes(r *clearance.Record) {
	if r.Request != nil && r.Request.Subjects != (clearance.Digest{}) {
		var holds [2][]clearance.Hold
		payload, kept := ReadPayload(v, r.Request.Subjects)
		if kept && json.Unmarshal(payload.Bytes(), &holds, lenient) == nil {
			r.Request.Holds, r.Request.Waived = holds[0], holds[1]
		}
	}
	if r.Result == nil {
		return
	}
	args := map[clearance.Digest]string{}
	for _, block := range r.Result.Blocks {
		for i, step := range block.Steps {
			if !step.LacksArgs() {
				continue
			}
			if _, known := args[step.ArgsPayload]; !known {
				payload, _ := ReadPayload(v, step.ArgsPayload)
				args[step.ArgsPayload] = string(payload.Bytes())
			}
			block.Steps[i].Args = args[step.ArgsPayload]
		}
	}
}

func recordName(seq uint64) []byte { return withSeq("record ", seq) }

// sealIfQuoting returns the body to store of a record from format 2, which holds its quotes itself.
// They are signed with it and so cannot expire, but the whole can be encrypted.
func sealIfQuoting(ring *crypt.Ring, stored engine.Record) ([]byte, error) {
	if isSealedLine(stored.Body) || !mayQuote(stored.Body) {
		return stored.Body, nil
	}
	r, err := Entry(stored).Record()
	if _, quotes := withoutQuotes(r); err == nil && quotes == nil {
		return stored.Body, nil
	}
	return sealLine(ring, recordName(stored.Seq), stored.Body)
}

// mayQuote spares most records being decoded.
func mayQuote(body []byte) bool {
	return bytes.Contains(body, []byte(`"args"`)) || bytes.Contains(body, []byte(`"rule"`))
}

// entry returns a record as it was signed. One that does not open is left as it is; see [Entry.checkOpened].
func (s *Store) entry(stored engine.Record) Entry {
	if !isSealedLine(stored.Body) {
		return Entry(stored)
	}
	if body, err := openLine(s.ring, recordName(stored.Seq), stored.Body); err == nil {
		stored.Body = body
	}
	return Entry(stored)
}

// checkOpened fails for a record that is still sealed.
func (e Entry) checkOpened() error {
	if !isSealedLine(e.Body) {
		return nil
	}
	return fmt.Errorf(`record %d cannot be decrypted: it has been changed, or the file "keys" is not the one that `+
		`encrypted it; restore the state folder from a backup, or move db/ and archive/ aside`, e.Seq)
}
