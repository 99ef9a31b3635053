package telemetry

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host/internal/invalid"
)

// The attributes of OpenTelemetry's conventions.
const (
	keyError      attribute.Key = "error.type"
	keyMethod     attribute.Key = "mcp.method.name"
	keyRPCStatus  attribute.Key = "rpc.response.status_code"
	keyOperation  attribute.Key = "gen_ai.operation.name"
	keyTool       attribute.Key = "gen_ai.tool.name"
	keyPrompt     attribute.Key = "gen_ai.prompt.name"
	keyModel      attribute.Key = "gen_ai.request.model"
	keyProvider   attribute.Key = "gen_ai.provider.name"
	keyHTTPMethod attribute.Key = "http.request.method"
	keyHTTPRoute  attribute.Key = "http.route"
	keyHTTPStatus attribute.Key = "http.response.status_code"
	keyScheme     attribute.Key = "url.scheme"
)

// The host's own.
const (
	keyPrincipal attribute.Key = "quarantine.principal"
	keyCall      attribute.Key = "quarantine.call.id"
	keyServer    attribute.Key = "quarantine.server"
	keyDecision  attribute.Key = "quarantine.decision"
	keyDryRun    attribute.Key = "quarantine.dry_run"
	keyRules     attribute.Key = "quarantine.rules"
	keyWaived    attribute.Key = "quarantine.rules.waived"
	keyVerdict   attribute.Key = "quarantine.verdict"
	keyReason    attribute.Key = "quarantine.reason"
	keyTaint     attribute.Key = "quarantine.taint"
	keyPrivate   attribute.Key = "quarantine.private"
	keyGuest     attribute.Key = "quarantine.guest"
	keyFuel      attribute.Key = "quarantine.guest.fuel"
	keyCached    attribute.Key = "quarantine.guest.cached"
)

// other is the conventions' word for a value that is not a known one.
const other = "_OTHER"

const (
	callTool  = "tools/call"
	getPrompt = "prompts/get"
)

// knownMethod returns method if MCP defines it as a client's request. A client can write anything there.
func knownMethod(method string) string {
	switch method {
	case "initialize", "server/discover", "ping", "logging/setLevel", "completion/complete", "subscriptions/listen",
		"tools/list", callTool, "prompts/list", getPrompt,
		"resources/list", "resources/templates/list", "resources/read", "resources/subscribe", "resources/unsubscribe",
		"tasks/list", "tasks/get", "tasks/result", "tasks/update", "tasks/cancel":
		return method
	}
	return other
}

// targetOf returns the name of e's tool or prompt, if it is one that a frame may show too.
func targetOf(e clearance.Envelope) string {
	if strings.HasSuffix(e.Label().String(), "/"+e.Tool) {
		return e.Tool
	}
	return ""
}

// appendTarget names a tool or a prompt, unless target is empty.
func appendTarget(to []attribute.KeyValue, method, target string) []attribute.KeyValue {
	if method == getPrompt {
		return appendGiven(to, keyPrompt, target)
	}
	return appendGiven(to, keyTool, target)
}

func appendGiven(to []attribute.KeyValue, key attribute.Key, value string) []attribute.KeyValue {
	if value == "" {
		return to
	}
	return append(to, key.String(value))
}

// describeCall says which call a stage worked on, and for whom.
func describeCall(account clearance.Account, e clearance.Envelope) []attribute.KeyValue {
	all := append(make([]attribute.KeyValue, 0, 8), keyPrincipal.String(account.PrincipalName()))
	all = appendGiven(all, keyCall, e.Call)
	all = appendGiven(all, keyServer, e.Server)
	return appendTarget(all, e.Method, targetOf(e))
}

// A failure is a value of error.type. The empty one is success.
type failure string

const (
	badInput    failure = "invalid_request"
	cancelled   failure = "cancelled"
	timedOut    failure = "timeout"
	refused     failure = "refused"
	toolError   failure = "tool_error"
	noReply     failure = "no_reply"
	badMessage  failure = "bad_message"
	guestFailed failure = "guest_failed"
	modelFailed failure = "model_failed"
)

func failureOf(err error) failure {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, invalid.Err):
		return badInput
	case errors.Is(err, context.Canceled):
		return cancelled
	case errors.Is(err, context.DeadlineExceeded):
		return timedOut
	}
	return other
}

// rpcFailure names a JSON-RPC error by its code, if JSON-RPC or MCP reserves that. A server can write any number.
func rpcFailure(code int) failure {
	if code == -32700 || -32603 <= code && code <= -32600 || -32099 <= code && code <= -32000 {
		return failure(strconv.Itoa(code))
	}
	return other
}

func (f failure) appendTo(to []attribute.KeyValue) []attribute.KeyValue {
	if strings.HasPrefix(string(f), "-") {
		to = append(to, keyRPCStatus.String(string(f)))
	}
	return appendGiven(to, keyError, string(f))
}

// mark gives the status no description, where the conventions would put the error's text.
func (f failure) mark(span trace.Span) {
	if f != "" {
		span.SetAttributes(f.appendTo(nil)...)
		span.SetStatus(codes.Error, "")
	}
}
