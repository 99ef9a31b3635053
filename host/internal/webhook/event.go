package webhook

import (
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host/internal/gate"
)

type event[Data outline | gate.Card] struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      Data      `json:"data"`
}

// An outline is the part of a [gate.Card] in which a model or a server chose nothing.
type outline struct {
	ID        string             `json:"id"`
	State     gate.ApprovalState `json:"state"`
	Principal string             `json:"principal"`
	User      string             `json:"user,omitzero"`
	Context   string             `json:"context"`
	Server    string             `json:"server"`
	Tool      string             `json:"tool,omitzero"`
	Holds     []gate.CardHold    `json:"holds"`
	Created   time.Time          `json:"created"`
	Expires   time.Time          `json:"expires"`
}

// event returns the body that tells of a.
func (s *Sender) event(n gate.Announcement, a gate.Approval, details bool) ([]byte, error) {
	if details {
		card, err := s.gate.Card(a)
		if err != nil {
			return nil, err
		}
		return encode(a, card)
	}
	account, context := clearance.SplitName(a.Context)
	o := outline{
		ID: a.ID, State: a.State, Principal: account.PrincipalName(), User: account.User, Context: context,
		Server: a.Server, Created: a.Created, Expires: a.Expires,
	}
	if !n.Unlisted {
		o.Tool = a.Tool
	}
	for _, h := range a.Holds {
		o.Holds = clearance.Union(o.Holds, gate.CardHold{Rule: h.Rule, Reason: h.Words().String()})
	}
	return encode(a, o)
}

func encode[Data outline | gate.Card](a gate.Approval, data Data) ([]byte, error) {
	// Half a surrogate pair becomes U+FFFD, since a receiver's library may decode the body before it verifies it.
	return json.Marshal(event[Data]{"approval.pending", a.Created, data}, jsontext.AllowInvalidUTF8(true))
}
