package proxy

import (
	"encoding/base64"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/admit"
	"quarantine.example/quarantine/host/internal/gate"
	"quarantine.example/quarantine/host/internal/wire"
)

// askState is the requestState of the host's question. It carries the server's own
// round trip, if the request was in the middle of one. The nonce is its proof.
type askState struct {
	ID, Nonce string
	State     jsontext.Value `json:",omitzero"`
	Responses jsontext.Value `json:",omitzero"`
}

// statePrefix tells our requestState from a server's, which may be another host's.
func (p *Proxy) statePrefix() words.Phrase {
	return words.Of("quarantine.%s.", words.Name(p.Gate.SecretID("state")))
}

// askInResult puts a question to a stateless client, which answers by sending its request again.
func (p *Proxy) askInResult(r wire.Request, q *gate.Question) admit.Released {
	asked := askState{q.ID, q.Nonce, r.Params.Get("requestState").Raw(), r.Params.Get("inputResponses").Raw()}
	encoded, _ := json.Marshal(asked, jsontext.AllowInvalidUTF8(true)) // its values have been parsed
	return q.Form.Result(r.ID, p.statePrefix(), encoded)
}

// resume takes our question's state and answer out of a request, which is then as it was when we asked.
func (p *Proxy) resume(r wire.Request) (wire.Request, *gate.Response, bool) {
	text := r.Params.Get("requestState").Str()
	if text == "" {
		return r, nil, false
	}
	encoded, ours := strings.CutPrefix(text, p.statePrefix().String())
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	var asked askState
	if !ours || err != nil || json.Unmarshal(data, &asked, jsontext.AllowInvalidUTF8(true)) != nil {
		return r, nil, false
	}
	question := gate.Question{ID: asked.ID, Nonce: asked.Nonce}
	response := question.Respond(r.Params.Get("inputResponses").Get(admit.FormKey))
	resumed, err := r.With(
		rawjson.Member{Name: "requestState", Value: asked.State},
		rawjson.Member{Name: "inputResponses", Value: asked.Responses})
	return resumed, response, err == nil
}
