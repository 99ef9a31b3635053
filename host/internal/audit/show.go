package audit

import (
	"cmp"
	"errors"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

// CallDetail is all that the log holds of one call.
type CallDetail struct {
	CallSummary
	Request *clearance.Record `json:"request,omitzero"`
	Result  *clearance.Record `json:"result,omitzero"`
	Payload string            `json:"payload,omitzero"` // "kept", "expired" or "damaged"
	Revoked bool              `json:"revoked,omitzero"`
	// Parents is the calls that it descends from, to a limited depth.
	Parents []CallDetail `json:"parents,omitempty"`
}

// Envelope returns the call's envelope.
func (d CallDetail) Envelope() clearance.Envelope { return cmp.Or(d.Result, d.Request).Envelope }

// Show returns a call with its lineage.
func (a *Auditor) Show(call string) (CallDetail, error) { return a.show(call, new(maxShown)) }

const maxShown = 64 // ancestors

func (a *Auditor) show(call string, room *int) (d CallDetail, err error) {
	if d.Request, d.Result, err = a.Records(call); err != nil {
		return d, err
	}
	d.CallSummary = summarize(*cmp.Or(d.Result, d.Request))
	if d.Request != nil {
		if d.Answer, err = a.answerTo(d.Request.Request); err != nil {
			return d, err
		}
	}
	if d.Revoked, err = a.state.IsRevoked(call); err != nil {
		return d, err
	}
	if d.Result != nil && d.Result.Result.Size > 0 {
		switch _, err := a.state.Store.Payload(d.Result.Result.Payload); {
		case err == nil:
			d.Payload = "kept"
		case errors.Is(err, cache.ErrExpired):
			d.Payload = "expired"
		default:
			d.Payload = "damaged"
		}
	}
	for _, parent := range ancestors(d.Envelope()) {
		*room--
		if *room < 0 {
			break
		}
		if p, err := a.show(parent, room); err == nil {
			d.Parents = append(d.Parents, p)
		} else if !errors.Is(err, ErrNoCall) {
			return d, err
		}
	}
	return d, nil
}
