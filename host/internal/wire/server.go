package wire

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/jsonrpc"
)

// ErrUnknownMethod is the error for a method that has no case in resultShape or paramsShape.
var ErrUnknownMethod = words.Of("its method is not one that quarantine knows; " +
	"to let it through, name it under pass_methods in the policy")

// The methods that the host treats apart from the rest.
const (
	CallTool     = string(mcp.MethodToolsCall)
	ListTools    = string(mcp.MethodToolsList)
	Initialize   = jsonrpc.Initialize
	ReadResource = string(mcp.MethodResourcesRead)
	GetPrompt    = string(mcp.MethodPromptsGet)
	Sample       = string(mcp.MethodSamplingCreateMessage)
	Elicit       = string(mcp.MethodElicitationCreate)
	Discover     = "server/discover"
	Complete     = "completion/complete"
	Listen       = jsonrpc.Listen
	Progress     = jsonrpc.Progress
	Subscribe    = "resources/subscribe"
	Unsubscribe  = "resources/unsubscribe"
	Updated      = "notifications/resources/updated"
	ListTasks    = "tasks/list"
	UpdateTask   = "tasks/update"
	Cancelled    = jsonrpc.Cancelled
)

var (
	cacheable = object(opt("ttlMs", number), opt("cacheScope", func(_ *Draft, v rawjson.Value) emit {
		if !v.Exists() {
			return nil
		}
		return literal(`"private"`) // it has been judged for one consumer
	}))
	pageOfDefinitions = merged(cacheable, object(opt("nextCursor", cursor)))
	pageOfResources   = merged(cacheable, object(opt("nextCursor", listedCursor)))

	taskStatus = object(need("taskId", taskID),
		need("status", oneOf("working", "input_required", "completed", "failed", "cancelled")),
		opt("statusMessage", remark(words.Of("status"))),
		opt("createdAt", instant), opt("lastUpdatedAt", instant),
		opt("ttl", numberOrNull), opt("ttlMs", numberOrNull), opt("pollInterval", number),
		opt("pollIntervalMs", number))
	task = merged(taskStatus, object(opt("result", merged(toolResult, complete, verdict)), opt("error", rpcError)),
		taskInputs)

	complete = object(opt("resultType", func(d *Draft, v rawjson.Value) emit {
		if !d.options.Modern && !v.Exists() {
			return nil
		}
		return literal(`"complete"`)
	}))
	inputRequired = object(need("resultType", oneOf("input_required")),
		opt("inputRequests", inputRequests), opt("requestState", requestState))
)

// taskInputs keeps a task's requests only where a client answers them. Anywhere else it could show them to its model.
func taskInputs(d *Draft, v rawjson.Value) emit {
	if !d.options.Modern || v.Get("status").Str() != "input_required" {
		return literal("{}")
	}
	return object(opt("inputRequests", inputRequests))(d, v)
}

// verdict is the host's _meta on a result that a client takes out of its task.
func verdict(_ *Draft, _ rawjson.Value) emit {
	return func(w *writer) {
		w.write(`{"_meta":{`)
		w.clearance()
		w.write("}}")
	}
}

func numberOrNull(d *Draft, v rawjson.Value) emit {
	if v.Kind() == rawjson.Null {
		return copied(v)
	}
	return number(d, v)
}

// resultShape is the allow-list of the results that a server may send, by the method of their request.
// The gate holds such a request for its addresses and private data, but only a tool's call counts as a write.
func resultShape(method string) shape {
	switch method {
	case CallTool, "tasks/result":
		return toolResult
	case Initialize:
		return object(need("protocolVersion", version), opt("capabilities", or(serverCapabilities, "{}")),
			opt("serverInfo", serverInfo), opt("instructions", instructions))
	case Discover:
		return merged(cacheable, object(need("supportedVersions", array(version)),
			opt("capabilities", or(serverCapabilities, "{}")),
			opt("instructions", instructions)))
	case ListTools:
		return merged(pageOfDefinitions, object(need("tools", definitions(clearance.Tools))))
	case "prompts/list":
		return merged(pageOfDefinitions, object(need("prompts", definitions(clearance.Prompts))))
	case "resources/list":
		return merged(pageOfResources, object(need("resources", resourceList("uri"))))
	case "resources/templates/list":
		return merged(pageOfResources, object(need("resourceTemplates", resourceList("uriTemplate"))))
	case ReadResource:
		return merged(cacheable, object(need("contents", orEmpty(array(resourceContents)))))
	case GetPrompt:
		return object(opt("description", framed(words.Of("description"))), need("messages", orEmpty(array(message))))
	case Complete:
		return object(need("completion",
			object(need("values", completions), opt("total", number), opt("hasMore", boolean))))
	case "tasks/get":
		return task
	case "tasks/cancel":
		return or(taskStatus, "{}")
	case ListTasks:
		return object(need("tasks", array(taskStatus)), opt("nextCursor", listedCursor))
	case "ping", "logging/setLevel", Subscribe, Unsubscribe, UpdateTask, Listen:
		return emptyObject
	}
	return nil
}

// Result reads a server's result for a request with this method.
func Result(method string, v rawjson.Value, o Options) (*Draft, error) {
	if !PageOf(o, v).First { // many clients read no further
		o.OwnTools = nil
	}
	s, d := resultShape(method), &Draft{options: o, id: o.ID, member: "result", introduces: method == Discover}
	switch kind := v.Get("resultType").Str(); {
	case s == nil && o.PassMethod:
		return d.read(passed, v, words.Of("result"))
	case s == nil:
		return nil, ErrUnknownMethod
	case kind == "input_required" && (!o.Modern || method != CallTool && method != GetPrompt && method != ReadResource),
		kind == "task" && (!o.Modern || method != CallTool):
		// A client that does not know these could show their ids and state to its model.
		return nil, words.Of("its resultType is not one that this request can have")
	case kind == "input_required":
		s, d.State = inputRequired, new(v.Get("requestState").Str())
	case kind == "task":
		s, d.Task = merged(object(need("resultType", oneOf(kind))), taskStatus), v.Get("taskId").Str()
	case method == CallTool && given(v.Get("task")) && given(o.Request.Get("task")):
		s, d.Task = object(need("task", taskStatus)), v.Get("task").Get("taskId").Str()
	default:
		s = merged(s, complete)
	}
	var names []words.Phrase
	for name := range strings.SplitSeq(method, "/") {
		names = append(names, words.Name(name))
	}
	return d.read(s, v, words.Of("result for %s", words.Join(names, "/")))
}

// passed is the body of a method that only policy vouches for.
var passed = essential(words.Of("message"), clearance.FreeText, func(_ *Draft, v rawjson.Value) emit {
	if v.Kind() != rawjson.Object {
		return nil
	}
	return func(w *writer) { w.copy(rawjson.With(v, rawjson.Member{Name: "_meta"})) }
})

// Error codes whose data a client acts on.
const (
	codeMissingCapability = "-32021"
	codeUnsupported       = "-32022"
	codeURLElicitation    = "-32042"
)

var clientCapabilities = object(opt("roots", emptyObject),
	opt("sampling", object(opt("context", emptyObject), opt("tools", emptyObject))),
	opt("elicitation", object(opt("form", emptyObject), opt("url", emptyObject))),
	opt("extensions", object(opt(tasksExtension, emptyObject))))

// boundedCode reports whether JSON-RPC reserves an error code, or it is an HTTP
// status. Any other number is the server's own choice, and could spell a word.
func boundedCode(code int) bool {
	return -32768 <= code && code <= -32000 || 400 <= code && code <= 599
}

// errorMessage has the host's notices before the server's text, since an error has no other place that a model sees.
func errorMessage(d *Draft, v rawjson.Value) emit {
	var p *Part
	if given(v) {
		p = d.add(&Part{Value: v, Role: words.Of("error")})
	}
	return func(w *writer) {
		if pieces := slices.Concat(w.Notices, w.fill(p).all()); len(pieces) > 0 {
			w.string(pieces...)
		} else {
			w.write(`"The server gave no message."`)
		}
	}
}

func rpcError(d *Draft, v rawjson.Value) emit {
	raw := string(v.Get("code").Raw())
	code, err := strconv.Atoi(raw)
	if err != nil || !d.options.ShowsText && !boundedCode(code) {
		code, raw = mcp.INTERNAL_ERROR, strconv.Itoa(mcp.INTERNAL_ERROR)
	}
	if !d.probe {
		d.ErrorCode = code
	}
	text, data := shape(errorMessage), framed(words.Of("error data"))
	if d.options.Trusted {
		data = bare(words.Of("error data"), clearance.FreeText, rawValue)
	}
	declined := always(`"The server does not support this request."`)
	// Older servers give these codes meanings of their own, so it takes the data too.
	switch detail := v.Get("data"); {
	case raw == codeUnsupported && detail.Get("supported").Kind() == rawjson.Array:
		text, data = declined, object(opt("supported", array(version)), opt("requested", versionLike))
	case d.probe:
		text, data = declined, always("")
	case raw == codeMissingCapability:
		data = either(object(need("requiredCapabilities", clientCapabilities)), data)
	case raw == codeURLElicitation:
		data = either(object(need("elicitations", requiredVisits)), data)
	case detail.Len() == 1: // the resource that was not found
		data = either(object(need("uri", echoed)), data)
	}
	return object(opt("code", always(raw)), opt("message", text), opt("data", data))(d, v)
}

// Error reads a server's JSON-RPC error for a request with this method.
func Error(method string, v rawjson.Value, o Options) (*Draft, error) {
	d := &Draft{options: o, id: o.ID, member: "error"}
	// Clients probe for features as they start. "No" needs none of the server's
	// words, and framing them would taint every conversation before it began.
	unknown := string(v.Get("code").Raw()) == strconv.Itoa(mcp.METHOD_NOT_FOUND)
	probes := strings.HasSuffix(method, "/list") || method == "logging/setLevel" || method == "ping" || method == Listen
	d.probe = method == Discover || unknown && probes
	d.body = rpcError(d, v)
	if d.body == nil {
		d.refuse(words.Of("its error is not an object"))
	}
	return d, d.err
}

var (
	sampling = merged(samplingTools,
		object(need("messages", array(message)), opt("systemPrompt", framed(words.Of("system prompt"))),
			opt("maxTokens", number), opt("temperature", number), taskRequest,
			opt("includeContext", oneOf("none", "thisServer")), // "allServers" would hand this server the others' data
			opt("modelPreferences", object(opt("costPriority", number), opt("speedPriority", number),
				opt("intelligencePriority", number)))))
	logLevel = oneOf("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
)

// samplingTools would put a server's definitions before a model with no frame and no pin, so it takes trust or policy.
func samplingTools(d *Draft, v rawjson.Value) emit {
	if d.options.SampleTools {
		return object(opt("tools", bare(words.Of("tool list"), clearance.FreeText, array(toolDefinition))),
			opt("toolChoice", object(opt("mode", oneOf("auto", "required", "none")))))(d, v)
	}
	if v.Get("tools").Len() > 0 {
		d.Omitted = `the tools of a sampling request were left out; ` +
			`to let them through, name "` + Sample + `" under pass_methods in the policy`
	}
	return literal("{}")
}

// paramsShape is the allow-list of what a server may send unasked.
func paramsShape(method string) shape {
	switch method {
	case Sample:
		return sampling
	case Elicit:
		return elicitation
	case "ping", "roots/list", "notifications/tools/list_changed", "notifications/prompts/list_changed",
		"notifications/resources/list_changed":
		return or(emptyObject, "{}")
	case "tasks/get", "tasks/result", "tasks/cancel":
		return object(need("taskId", id))
	case ListTasks:
		return or(object(opt("cursor", cursor)), "{}")
	case Progress:
		return object(need("progressToken", id), need("progress", number), opt("total", number),
			opt("message", remark(words.Of("progress"))))
	case Cancelled:
		return object(need("requestId", id))
	case "notifications/message":
		return object(need("level", logLevel), need("data", essential(words.Of("log"), clearance.FreeText, attributed)),
			opt("logger", remark(words.Of("logger"))))
	case Updated: // any URI but the one subscribed to is like an entry of a list
		return object(need("uri", either(echoed, essential(words.Of("uri"), clearance.FreeText, uri))))
	case "notifications/elicitation/complete":
		return visitComplete
	case "notifications/tasks", "notifications/tasks/status":
		return task
	case "notifications/subscriptions/acknowledged":
		return object(need("notifications", object(opt("toolsListChanged", boolean), opt("promptsListChanged", boolean),
			opt("resourcesListChanged", boolean), opt("resourceSubscriptions", echoes), opt("taskIds", echoes))))
	}
	return nil
}

// Known reports whether method is one that a server may send, so that its name is the protocol's and not the server's.
func Known(method string) bool { return paramsShape(method) != nil }

// Params reads the params of a server's request or notification.
func Params(method, id string, v rawjson.Value, o Options) (*Draft, error) {
	s := paramsShape(method)
	switch {
	case s != nil:
	case !o.PassMethod:
		return nil, ErrUnknownMethod
	default:
		s = or(passed, "{}")
	}
	d := &Draft{options: o, id: id, method: method, member: "params"}
	return d.read(s, v, words.Of("request or notification"))
}
