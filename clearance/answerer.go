package clearance

// Route is the way by which a person's answer came.
type Route string

// The routes.
const (
	ViaTerminal Route = "terminal" // a command on the service's machine
	ViaConsole  Route = "console"
	ViaClient   Route = "client" // a prompt of the agent's own client
	ViaHTTP     Route = "http"
	ViaProgram  Route = "program" // one that embeds the host
)

// Answerer is who answered a held call, as far as the service can know. Older records have none.
type Answerer struct {
	Via  Route  `json:"via"`
	Name string `json:"name,omitzero"` // of the approver's credential
	User string `json:"user,omitzero"` // that the credential was limited to, or that its request named
}

// Answerer returns what the record says of an answer that was given with c.
func (c Credential) Answerer() Answerer { return Answerer{Via: ViaHTTP, Name: c.Name, User: c.User} }
