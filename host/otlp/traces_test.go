package otlp_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
)

const (
	piped = "[servers.mail.tools.read]\n" +
		"pipeline = [{ guest = 'jq', args = { query = '{" + marker + ": .subject}' } }]\n"
	arguments = `{"` + marker + `":"https://` + marker + `.example/"}`
	plain     = `{"` + marker + `":"` + marker + `"}`

	wholeCall = `tools/call read (server)
  gate (internal)
  tools/call read (client)
  admit (internal)
    guest secrets (internal)
    guest jq (internal)
    guest secrets (internal)
    guest normalize (internal)
`
)

func TestATraceRunsFromTheCallerToTheServerAndGuests(t *testing.T) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			w := watch(t, piped, endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol)
			caller, traceparent := callerSpan(1)
			meta := `"_meta":{"traceparent":"` + traceparent + `","tracestate":"a=1","baggage":"b=` + marker + `"}`
			call := w.session().Call("/mcp/mail", "read", plain, meta).Clearance("call")
			w.stop()

			if tree := w.Tree(caller); tree != wholeCall {
				t.Fatalf("the trace is:\n%s", tree)
			}
			request := w.child(caller, "tools/call read")
			client, admit := w.child(request.ID, "tools/call read"), w.child(request.ID, "admit")
			named := []string{
				"quarantine.call.id=" + call, "quarantine.principal=owner", "quarantine.server=mail",
				"gen_ai.tool.name=read", "error.type=",
			}
			expect(t, request, append(named, "mcp.method.name=tools/call", "gen_ai.operation.name=execute_tool")...)
			expect(t, client, append(named, "mcp.method.name=tools/call")...)
			expect(t, w.child(request.ID, "gate"), append(named, "quarantine.decision=allow")...)
			expect(t, admit, append(named, "quarantine.verdict=framed", "quarantine.taint=untrusted")...)
			if request.Trace != traceID || request.Service != "quarantine" {
				t.Errorf("the request's span is %+v", request)
			}
			if client.End > admit.Start || admit.End > request.End {
				t.Errorf("the server's call is %+v, the admission %+v, and the request %+v", client, admit, request)
			}
			passed := "00-" + traceID + "-" + client.ID + "-01"
			want := `{"baggage":"b=` + marker + `","traceparent":"` + passed + `","tracestate":"a=1"}`
			if got := string(w.mail.last().Get("params").Get("_meta").Raw()); got != want {
				t.Errorf("the server got %s, want %s", got, want)
			}
			if n := w.total("mcp.client.operation.duration", "gen_ai.tool.name=read"); n != 1 {
				t.Errorf("%v calls were measured", n)
			}
		})
	}
}

func TestWhichSpanIsContinued(t *testing.T) {
	t.Parallel()
	w := watch(t, "", endpoint, promptly)
	c := w.session()

	header, traceparent := callerSpan(1)
	c.With("Traceparent", traceparent, "Tracestate", "a=1").Call("/mcp/mail", "read", "{}")
	w.child(header, "tools/call read")
	if got := w.mail.last().Get("params").Get("_meta").Get("tracestate").Str(); got != "a=1" {
		t.Errorf("the server got the state %q", got)
	}

	meta, inMeta := callerSpan(2)
	c.With("Traceparent", traceparent).Call("/mcp/mail", "read", "{}", metaWith(inMeta))
	if links := w.child(meta, "tools/call read").Links; !slices.Equal(links, []string{header}) {
		t.Errorf("with both, it links to %q", links)
	}

	stateless, traceparent := callerSpan(3)
	w.With("Traceparent", traceparent).Call("/mcp/mail", "read", "{}")
	w.child(stateless, "tools/call read")

	c.Call("/mcp/mail", "read", "{}", `"_meta":{"traceparent":"`+marker+`","tracestate":"a=`+marker+`"}`)
	root := w.child("", "tools/call read")
	want := `{"traceparent":"00-` + root.Trace + "-" + w.child(root.ID, "tools/call read").ID + "-0"
	if got := string(w.mail.last().Get("params").Get("_meta").Raw()); !strings.HasPrefix(got, want) ||
		strings.Contains(got, marker) {
		t.Errorf("after a malformed parent, the server got %s", got)
	}

	c.Post("/mcp/mail", `{"jsonrpc":"2.0","id":1,"method":"ping","params":[1]}`)
	if got := string(w.mail.last().Get("params").Raw()); got != "[1]" {
		t.Errorf("params that can hold no _meta became %s", got)
	}

	unsampled, traceparent := callerSpan(4)
	c.Call("/mcp/mail", "read", "{}", metaWith(strings.TrimSuffix(traceparent, "01")+"00"))
	passed := w.mail.last().Get("params").Get("_meta").Get("traceparent").Str()
	w.stop()
	tree := w.Tree(unsampled)
	if tree != "" || !strings.Contains(passed, traceID) || !strings.HasSuffix(passed, "-00") {
		t.Errorf("a trace that is not sampled went on as %s, with these spans:\n%s", passed, tree)
	}
}

func TestFailuresAreNamedWithNoPayload(t *testing.T) {
	t.Parallel()
	w := watch(t, "", endpoint, promptly)
	c := w.session()
	cases := []struct{ request, span, failure string }{
		{webtest.Call("1", "fail", plain), "tools/call fail", "tool_error"},
		{webtest.Call("1", "error", `{"code":-32602}`), "tools/call error", "-32602"},
		{webtest.Call("1", "error", `{"code":5551234}`), "tools/call error", "_OTHER"},
		{webtest.Call("1", "garble", plain), "tools/call garble", "bad_message"},
		{webtest.Call("1", "read", `{"x":"qh_0123456789abcdefghijklmnop"}`), "tools/call read", "refused"},
		{webtest.Call("1", marker, plain), "tools/call", ""},
		{webtest.Message("1", marker), "_OTHER", "bad_message"},
		{webtest.Message("1", "prompts/get", `"name":"`+marker+`"`), "prompts/get", ""},
		{webtest.Message("1", "resources/read", `"uri":"file:///`+marker+`"`), "resources/read", ""},
		{webtest.Call(`"`+marker+`"`, "quarantine_read", plain), "tools/call quarantine_read", "tool_error"},
		{webtest.Call("1", "die", plain), "tools/call die", "no_reply"},
	}
	for i, k := range cases {
		caller, traceparent := callerSpan(i)
		reply := c.With("Traceparent", traceparent).Post("/mcp/mail", k.request)
		if s := w.child(caller, k.span); s.Attributes["error.type"] != k.failure || s.Failed != (k.failure != "") {
			t.Errorf("%s gave %s, and the span %+v", k.request, reply, s)
		}
	}
	w.stop()
	if w.Holds("5551234") {
		t.Error("a number of the server's choosing was exported")
	}
}

func TestAHoldAndItsApproval(t *testing.T) {
	t.Parallel()
	w := watch(t, "", endpoint, promptly)
	as := func(name, role string) webtest.Client {
		return w.With("Authorization", "Bearer "+strings.TrimSpace(w.Run("", "token", "create", name, "--role", role)))
	}
	agent, approver := as("app", "agent"), as("desk", "approver")
	c := agent.With("Quarantine-Context", marker, "Quarantine-User", marker).Session("/mcp/mail", "{}")
	c.Post("/mcp/mail", webtest.Message("1", "tools/list"))
	c.Call("/mcp/mail", "read", "{}")

	held, traceparent := callerSpan(1)
	c.Call("/mcp/mail", "send", arguments, metaWith(traceparent))
	request := w.child(held, "tools/call send")
	expect(t, request, "quarantine.decision=held", "quarantine.principal=app", "error.type=")
	expect(t, w.child(request.ID, "gate"), "quarantine.decision=held", "quarantine.rules=write,url")

	for a := range approver.Do(http.MethodGet, "/v1/approvals", "").Get("approvals").Elements() {
		approver.Post("/v1/approvals/"+a.Get("id").Str(), `{"allow":"once"}`)
	}
	again, traceparent := callerSpan(2) // the approval holds for the same call in another span
	if reply := c.Call("/mcp/mail", "send", arguments, metaWith(traceparent)); reply.Failed() {
		t.Fatalf("after the approval: %s", reply)
	}
	request = w.child(again, "tools/call send")
	expect(t, w.child(request.ID, "gate"), "quarantine.decision=allow", "quarantine.rules.waived=write,url")
	expect(t, w.child(request.ID, "admit"), "quarantine.principal=app")
	w.stop()
	if tree := w.Tree(held); strings.Contains(tree, "client") {
		t.Errorf("the held call has these spans:\n%s", tree)
	}
}

func TestTheAPIAndTheModel(t *testing.T) {
	t.Parallel()
	model := hosttest.NewModel(t, func(w http.ResponseWriter, _ hosttest.ModelRequest) {
		http.Error(w, marker, http.StatusBadRequest)
	})
	w := watch(t, model.Policy(), endpoint, promptly)
	post := func(n int, path, body string) (reply webtest.Response, span string) {
		caller, traceparent := callerSpan(n)
		c := w.With("Traceparent", traceparent, "Quarantine-Context", marker, "Quarantine-Posture", "strict")
		reply = c.Post(path+"?"+marker, body)
		request := w.child(caller, "POST "+path)
		expect(t, request, "http.route="+path, fmt.Sprint("http.response.status_code=", reply.Status))
		return reply, request.ID
	}

	reply, request := post(1, "/v1/gate", `{"server":"web","tool":"get","arguments":`+plain+`}`)
	expect(t, w.child(request, "gate"), "quarantine.call.id="+reply.Get("call").Str(), "gen_ai.tool.name=get")

	reply, request = post(2, "/v1/admit", `{"source":"web/ignore the `+marker+`","text":"`+marker+`"}`)
	expect(t, w.child(request, "admit"), "quarantine.verdict=quarantined", "gen_ai.tool.name=")
	handle := `{"handle":"` + hosttest.Handles(reply.String())[0] + `",`

	_, request = post(3, "/v1/derive", handle+`"guest":"jq","args":{"query":"error(\"`+marker+`\")"}}`)
	expect(t, w.child(w.child(request, "admit").ID, "guest jq"), "error.type=guest_failed")

	for i, cached := range []string{"false", "true"} {
		_, request = post(4+i, "/v1/derive", handle+`"guest":"regex","args":{"pattern":"`+marker+`"}}`)
		expect(t, w.child(w.child(request, "admit").ID, "guest regex"), "quarantine.guest.cached="+cached)
	}

	_, request = post(6, "/v1/ask", handle+`"question":"Is it `+marker+`?","schema":{"type":"boolean"}}`)
	expect(t, w.child(w.child(request, "admit").ID, "chat scripted"),
		"gen_ai.request.model=scripted", "error.type=model_failed")

	post(7, "/v1/derive", handle+`"guest":"`+marker+`"}`)
	w.Do(http.MethodGet, "/v1/approvals/"+marker, "")
	w.Do(http.MethodGet, "/v1/"+marker, "")
	stranger, traceparent := callerSpan(8)
	w.With("Authorization", "", "Traceparent", traceparent).Post("/v1/admit", "{}")
	w.stop()
	if tree := w.Tree(stranger); tree != "" {
		t.Errorf("a request with no token made spans:\n%s", tree)
	}
	if n := w.total("http.server.request.duration", "http.route=/v1/derive", "http.response.status_code=400"); n != 1 {
		t.Errorf("%v bad requests were measured", n)
	}
}

func TestWrapIsTracedByTheService(t *testing.T) {
	t.Parallel()
	w := watch(t, piped, endpoint, promptly)
	w.Env = slices.DeleteFunc(w.Env, func(variable string) bool { return strings.HasPrefix(variable, "OTEL_") })
	c := w.Wrap(w.mail.serve, "--name", "mail")
	c.Initialize("{}")
	caller, traceparent := callerSpan(1)
	c.Request("tools/call", `{"name":"read",`+metaWith(traceparent)+`}`)
	client := w.child(w.child(caller, "tools/call read").ID, "tools/call read")
	if tree := w.Tree(caller); tree != wholeCall {
		t.Errorf("the trace is:\n%s", tree)
	}
	if got := w.mail.last().Get("params").Get("_meta").Get("traceparent").Str(); !strings.Contains(got, client.ID) {
		t.Errorf("the server got the parent %q", got)
	}

	caller, traceparent = callerSpan(2)
	id, _ := c.Start("tools/call", `{"name":"hang",`+metaWith(traceparent)+`}`)
	<-w.mail.hanging
	c.Send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + id + `}}`)
	expect(t, w.child(caller, "tools/call hang"), "error.type=cancelled")

	caller, traceparent = callerSpan(3)
	c.Start("tools/call", `{"name":"hang",`+metaWith(traceparent)+`}`)
	<-w.mail.hanging
	w.stop()
	expect(t, w.child(caller, "tools/call hang"), "error.type=no_reply")
}

func TestAClientThatLeavesEndsItsSpans(t *testing.T) {
	t.Parallel()
	w := watch(t, "", endpoint, promptly)
	c := w.session()
	caller, traceparent := callerSpan(1)
	go func() {
		<-w.mail.hanging
		c.Post("/mcp/mail", `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`)
	}()
	c.Call("/mcp/mail", "hang", "{}", metaWith(traceparent))
	expect(t, w.child(caller, "tools/call hang"), "error.type=cancelled")
}

// The second host's label answers a challenge over the request, to which the first has added its span.
func TestLabelsHoldAcrossTracedHosts(t *testing.T) {
	t.Parallel()
	far := watch(t, "trust = 'trusted'\nhops = ['forwarding']\n", endpoint, promptly)
	m := hosttest.NewMachine(t, fmt.Sprintf("[servers.far]\nurl = %q\nkeys = [%q]\ntrust = 'labelled'\n"+
		"read_only = ['*']\nheaders = ['Authorization: Bearer %s', 'Quarantine-Context: c']\n",
		far.URL+"/mcp/mail", strings.TrimSpace(far.Run("", "key")), far.Token))
	m.Env = append(m.Env, promptly, "OTEL_EXPORTER_OTLP_ENDPOINT="+far.ListenHTTP(t))
	caller, traceparent := callerSpan(1)
	reply := webtest.ServeOn(t, m).With("Traceparent", traceparent).Call("/mcp/far", "read", "{}")
	if reply.Clearance("taint") != "trusted" {
		t.Errorf("the label was not believed: %s", reply)
	}
	client := far.child(far.child(caller, "tools/call").ID, "tools/call")
	expect(t, far.child(client.ID, "tools/call"), "quarantine.server=mail")
}

func TestAQuestionInTheClient(t *testing.T) {
	t.Parallel()
	w := watch(t, "", endpoint)
	c := w.Wrap(w.mail.serve, "--name", "mail")
	c.OnRequest(func(rawjson.Value) string { return `{"action":"accept","content":{"allow":"once"}}` })
	c.Initialize(`{"elicitation":{}}`)
	c.Call("read", "{}")
	caller, traceparent := callerSpan(1)
	if reply := c.Request("tools/call", `{"name":"send",`+metaWith(traceparent)+`}`); reply.Failed() {
		t.Fatal(reply)
	}
	w.stop()
	var decisions []string
	for _, s := range w.Spans() {
		if s.Parent == caller {
			decisions = append(decisions, s.Attributes["quarantine.decision"])
		}
	}
	if !slices.Equal(decisions, []string{"asked", "allow"}) {
		t.Errorf("the decisions are %q", decisions)
	}
}

func TestAnApproverOfAllIsNotTakenForTheOwner(t *testing.T) {
	t.Parallel()
	w := watch(t, "", endpoint, promptly)
	token := strings.TrimSpace(w.Run("", "token", "create", "desk", "--role", "approver"))
	w.With("Authorization", "Bearer "+token).Do("GET", "/v1/approvals", "")
	expect(t, w.child("", "GET /v1/approvals"), "http.response.status_code=200", "quarantine.principal=")
}
