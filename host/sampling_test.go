package host_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
)

// askingClient connects a sealed agent to a server that lists issues, and returns the arguments of a question on them.
func askingClient(l *ledger, context string) (c *hosttest.Client, question func() string) {
	server := hosttest.Tools(`[{"name":"list","annotations":{"readOnlyHint":true}}]`, func(r hosttest.Request) {
		r.Reply(hosttest.TextResult(askIssues))
	})
	peer := host.Peer{Caller: ledgerCaller(context), Server: "tracker", Identity: "tracker", Tools: host.HandleTools}
	c = hosttest.Connect(l.t, l.Host, peer, server.Dial)
	return c, func() string {
		return fmt.Sprintf(`{"handle":%q,"question":"Which?","schema":%s,"each":".[].title"}`,
			hosttest.Handles(c.Call("list", "{}").Text())[0], components)
	}
}

// sampleByPrefix is a client's model, which gives the result of a sampling request.
func sampleByPrefix(request rawjson.Value) string {
	var data string
	for message := range request.Get("params").Get("messages").Elements() {
		data, _, _ = strings.Cut(message.Get("content").Get("text").Str(), "\n\n") // the question follows
	}
	return `{"role":"assistant","model":"own model","content":{"type":"text","text":` +
		hosttest.Quote(byPrefix(data)) + `}}`
}

func TestAskIsListedOnlyWithAModelOrSampling(t *testing.T) {
	for _, c := range []struct {
		policy, capabilities string
		listed               bool
	}{{"", "{}", false}, {"", `{"sampling":{}}`, true}, {prefixModel(t).Policy(), "{}", true}} {
		client, _ := askingClient(newLedger(t, c.policy), "sealed")
		if tools := client.Initialize(c.capabilities).String(); strings.Contains(tools, "quarantine_ask") != c.listed {
			t.Errorf("with %+v the tools are %s", c, tools)
		}
	}
}

func TestAClientsOwnModelAnswersBySampling(t *testing.T) {
	l := newLedger(t, "")
	var samples atomic.Int32
	for i, context := range []string{"sealed", "sealed", "sealed-other"} {
		c, question := askingClient(l, context)
		c.Initialize(`{"sampling":{}}`)
		c.OnRequest(func(request rawjson.Value) string {
			samples.Add(1)
			params := request.Get("params")
			if params.Get("includeContext").Str() != "none" || params.Get("tools").Exists() {
				t.Errorf("the request is %s", request.Raw())
			}
			return sampleByPrefix(request)
		})
		reply := c.Call("quarantine_ask", question())
		// One client's word is no answer for another's context.
		if reply.Blocks()[0] != `["ui","api",null]` || samples.Load() != []int32{3, 3, 6}[i] {
			t.Errorf("after %d samples, got %s", samples.Load(), reply)
		}
		blocks := l.show(reply.Clearance("call")).Result.Result.Blocks
		if model := blocks[len(blocks)-1].Asked.Model; model != "own_model" {
			t.Errorf("the record names the model %q", model)
		}
	}
	l.wantTainted(false, "sealed")
}

func TestASampleThatIsDeclinedOrCutFailsItsItem(t *testing.T) {
	c, question := askingClient(newLedger(t, ""), "sealed")
	c.Initialize(`{"sampling":{}}`)
	c.OnRequest(func(request rawjson.Value) string {
		switch text := string(request.Raw()); {
		case strings.Contains(text, askMarker):
			return `null,"error":{"code":-1,"message":"` + askMarker + `"}`
		case strings.Contains(text, "hello"):
			return `{"stopReason":"maxTokens","content":[{"type":"text","text":"\"ui\""}]}`
		}
		return sampleByPrefix(request)
	})
	text := c.Call("quarantine_ask", question()).Text()
	if !strings.HasPrefix(text, `[null,"api",null]`) || !strings.Contains(text, "index 0: the client declined") ||
		!strings.Contains(text, "index 2: the model's reply was cut") || strings.Contains(text, askMarker) {
		t.Errorf("got %s", text)
	}
}

func TestAStatelessClientSamplesBetweenTwoRequests(t *testing.T) {
	c, question := askingClient(newLedger(t, ""), "sealed")
	c.Initialize("{}")
	params := func(capabilities string) string {
		return `{"name":"quarantine_ask","arguments":` + question() + `,"_meta":{` +
			`"io.modelcontextprotocol/protocolVersion":"2026-07-28",` +
			`"io.modelcontextprotocol/clientCapabilities":` + capabilities + `}`
	}
	if reply := c.Request("tools/call", params("{}")+"}"); strings.Contains(reply.String(), askMarker) {
		t.Fatalf("a client with no sampling got %s", reply)
	}
	request, responses := params(`{"sampling":{}}`), []byte("{")
	for key, sample := range c.Request("tools/call", request+"}").Result().Get("inputRequests").Members() {
		responses = append(rawjson.AppendName(responses, key.Str()), sampleByPrefix(sample)...)
	}
	reply := c.Request("tools/call", request+`,"inputResponses":`+string(responses)+"}}")
	if !strings.HasPrefix(reply.Text(), `["ui","api",null]`) {
		t.Errorf("got %s", reply)
	}
}

func TestAClientThatKeepsDecliningIsNotAskedAThousandTimes(t *testing.T) {
	c, question := askingClient(newLedger(t, "[model]\nparallel = 1"), "sealed")
	c.Initialize(`{"sampling":{}}`)
	var samples atomic.Int32
	c.OnRequest(func(rawjson.Value) string {
		samples.Add(1)
		return `null,"error":{"code":-1,"message":"no"}`
	})
	text := c.Call("quarantine_ask", strings.Replace(question(), ".[].title", "range(100)", 1)).Text()
	if samples.Load() != 16 || !strings.Contains(text, "index 0-99: the client declined") {
		t.Errorf("after %d samples, got %s", samples.Load(), text)
	}
}

func TestAskNamesAnArgumentOfTheWrongKind(t *testing.T) {
	c, _ := askingClient(newLedger(t, prefixModel(t).Policy()), "sealed")
	c.Initialize("{}")
	handle := hosttest.Quote(hosttest.Handles(c.Call("list", "{}").Text())[0])
	for arguments, want := range map[string]string{
		`"handle":` + handle + `,"each":true`: "each must be a jq query",
		`"handles":[` + handle + `]`:          "give one handle",
	} {
		text := c.Call("quarantine_ask", `{"question":"Which?","schema":`+components+","+arguments+"}").Text()
		if !strings.Contains(text, want) {
			t.Errorf("%s gave %s", arguments, text)
		}
	}
}
