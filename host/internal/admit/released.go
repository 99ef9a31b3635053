package admit

import (
	"encoding/base64"
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/jsonrpc"
	"quarantine.example/quarantine/host/internal/wire"
)

// Released is a message that a client may be sent. It is a committed result, or
// else is made only of the host's own words. The zero value is no message.
type Released struct{ data []byte }

// Bytes returns the message as JSON.
func (r Released) Bytes() []byte { return r.data }

// IsZero reports whether r is no message.
func (r Released) IsZero() bool { return r.data == nil }

// GobEncode is for the service's socket.
func (r Released) GobEncode() ([]byte, error) { return r.data, nil }

// GobDecode is for the service's socket, and keeps data. The linter refuses any other call of it.
func (r *Released) GobDecode(data []byte) error {
	r.data = data
	return nil
}

// Failure returns the error that answers the client's request with this id.
func Failure(id string, code int, text words.Phrase) Released {
	return Released{jsonrpc.Failure(id, code, text)}
}

// Cancellation takes back the host's own request with this id.
func Cancellation(id string) Released { return Released{jsonrpc.Cancellation(id)} }

// ToolsChanged tells a client to list its tools again.
func ToolsChanged() Released {
	return Released{jsonrpc.Message("", string(mcp.MethodNotificationToolsListChanged), "params", []byte("{}"))}
}

// Batch returns replies as one message.
func Batch(replies []Released) Released {
	data := []byte("[")
	for _, r := range replies {
		data = append(rawjson.AppendComma(data), r.data...)
	}
	return Released{append(data, ']')}
}

// NotRun returns the tool result for a call that the gate did not let through.
func NotRun(r Request, context string, why words.Phrase) Released {
	e := r.Ticket.Envelope
	return Released{wire.Own(r.ID, r.Modern).Message(wire.Filling{
		Context: context,
		Notices: []framing.Piece{framing.New(nil, context, e).Say(why)},
		IsError: true,
		Clearance: &wire.Clearance{
			Call: e.Call, Verdict: clearance.Cleared, Taint: clearance.Trusted, Approval: r.Ticket.Approval,
		},
	})}
}

// Form is a question of the host's for a person, who picks one answer.
type Form struct {
	Message, Help words.Phrase
	Choices       []clearance.Answer
	Titles        []words.Phrase // for the choices, if they have any
}

func (f Form) params() string {
	var choices []words.Phrase
	for _, choice := range f.Choices {
		choices = append(choices, words.Of(`"%s"`, words.Name(choice)))
	}
	var titles []byte
	for _, title := range f.Titles {
		titles = rawjson.AppendString(append(titles, ','), title.String())
	}
	if titles != nil { // oneOf is newer than some clients
		titles = fmt.Appendf(nil, `,"enumNames":[%s]`, titles[1:])
	}
	return fmt.Sprintf(`{"message":%s,"requestedSchema":{"type":"object","required":["allow"],`+
		`"properties":{"allow":{"type":"string","title":"Allow?","description":%s,"enum":[%s]%s}}}}`,
		rawjson.AppendString(nil, f.Message.String()), rawjson.AppendString(nil, f.Help.String()),
		words.Join(choices, ","), titles)
}

// Request returns f as a request of the host's, with this id.
func (f Form) Request(id string) Released {
	return Released{jsonrpc.Message(jsonrpc.UsableID(id), wire.Elicit, "params", []byte(f.params()))}
}

// FormKey names the host's question among a result's inputRequests.
const FormKey = "quarantine_approval"

// Result returns f as the reply to a stateless client, which answers by sending its request again.
// Its requestState is then prefix, and state in base64 for URLs.
func (f Form) Result(id string, prefix words.Phrase, state []byte) Released {
	result := fmt.Appendf(nil, `{"resultType":"input_required","inputRequests":{%q:{"method":%q,"params":%s}},`+
		`"requestState":"%s%s"}`, FormKey, wire.Elicit, f.params(), prefix, base64.RawURLEncoding.EncodeToString(state))
	return Released{jsonrpc.Message(jsonrpc.UsableID(id), "", "result", result)}
}
