package host_test

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/guests"
	"quarantine.example/quarantine/guests/secrets/secrettest"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
)

const hidePolicy = "secrets = 'hide'\n"

var (
	aToken     = secrettest.GitHub("a")
	aKey       = secrettest.PrivateKey("a")
	standInsIn = regexp.MustCompile(`qs_[0-9a-z]{16,}`)
)

// standInFor has l's server give a secret, and returns what the model gets for it.
func (l *gateLink) standInFor(secret string) string {
	l.t.Helper()
	r := l.says(secret).passes("get", "{}")
	standIn := standInsIn.FindString(r.Text())
	if standIn == "" || strings.Contains(r.String(), secret) {
		l.t.Fatalf("the secret was not hidden: %s", r)
	}
	return standIn
}

func textArgument(text string) string { return `{"text":` + hosttest.Quote(text) + `}` }

func (l *gateLink) wantSent(text string) {
	l.t.Helper()
	if got := l.last().Arguments().Get("text").Str(); got != text {
		l.t.Errorf("the server got %q, want %q", got, text)
	}
}

// secretPlaces are the ways in which a server can answer a request with a text in it, which stands for %s.
var secretPlaces = []struct{ name, method, before, reply string }{
	{"text", "tools/call", "", `"result":{"content":[{"type":"text","text":"a\n%s"}]}`},
	{"later block", "tools/call", "", `"result":{"content":[{"type":"text","text":"a"},{"type":"text","text":"%s"}]}`},
	{"tool error", "tools/call", "", `"result":{"isError":true,"content":[{"type":"text","text":"bad %s"}]}`},
	{"error", "tools/call", "", `"error":{"code":-32000,"message":"bad %s"}`},
	{"error data", "tools/call", "", `"error":{"code":-32000,"message":"bad","data":{"key":"%s"}}`},
	{"structured", "tools/call", "", `"result":{"content":[],"structuredContent":{"a":["x\n%s"]}}`},
	{"key", "tools/call", "", `"result":{"content":[],"structuredContent":{"%s":1}}`},
	{"embedded", "tools/call", "", `"result":{"content":[{"type":"resource","resource":{"uri":"a:b","text":"%s"}}]}`},
	{"link", "tools/call", "", `"result":{"content":[{"type":"resource_link","name":"a","uri":"a:b?%s"}]}`},
	{"resource", "resources/read", "", `"result":{"contents":[{"uri":"a:b","text":"%s"}]}`},
	{"prompt", "prompts/get", "", `"result":{"messages":[{"role":"user","content":{"type":"text","text":"%s"}}]}`},
	{
		"notification", "tools/call", `"method":"notifications/message","params":{"level":"info","data":{"a":"%s"}}`,
		`"result":{"content":[]}`,
	},
}

func TestSecretsAreFoundInEveryPartOfAResult(t *testing.T) {
	for _, mode := range []string{"mark", "hide", "off"} {
		h := hosttest.Open(t, "secrets = '"+mode+"'\n[servers.trusted]\ntrust = 'trusted'\nhops = []")
		for _, server := range []string{"trusted", "plain"} {
			for _, place := range secretPlaces {
				caller := host.Caller{Context: server + " " + place.name}
				serve := hosttest.Tools(gateTools, func(r hosttest.Request) {
					if place.before != "" {
						r.Send(`{"jsonrpc":"2.0",` + strings.ReplaceAll(place.before, "%s", aToken) + `}`)
					}
					reply := strings.ReplaceAll(place.reply, "%s", aToken)
					r.Send(`{"jsonrpc":"2.0","id":` + r.ID() + `,` + reply + `}`)
				})
				client := hosttest.Connect(t, h, host.Peer{Caller: caller, Server: server}, serve.Dial)
				client.Initialize("{}")
				client.Request(place.method, `{"name":"get","uri":"a:b"}`)
				got := strings.Join(client.Received(), "\n")
				context, err := h.Context(t.Context(), caller)
				hosttest.Must(t, err)
				marked := slices.Equal(context.Private, []string{server}) &&
					slices.Equal(context.Secrets, []clearance.Secret{{Kind: "github-pat", Source: server}})
				shown, hidden := strings.Contains(got, aToken), standInsIn.MatchString(got)
				if shown == hidden || hidden != (mode == "hide") || marked != (mode == "mark") {
					t.Errorf("%s, %s: the marks are %+v; the client got %s", mode, caller.Context, context.Marks, got)
				}
			}
		}
		if _, err := h.Verify(t.Context(), true); err != nil {
			t.Errorf("%s: %v", mode, err)
		}
	}
}

func TestASecretInABlobIsMarkedOrWithheld(t *testing.T) {
	for _, mode := range []string{"mark", "hide"} {
		h := hosttest.Open(t, "secrets = '"+mode+"'\n[servers.trusted]\ntrust = 'trusted'\nhops = []")
		for _, server := range []string{"trusted", "plain"} {
			for _, text := range []string{"DEBUG=1", "KEY=" + aToken} {
				blob, caller := base64.StdEncoding.EncodeToString([]byte(text)), host.Caller{Context: server + text[:3]}
				content := `"content":[{"type":"resource","resource":{"uri":"a:b","blob":"` + blob + `"}}]`
				serve := hosttest.Tools(gateTools, func(r hosttest.Request) {
					result := `{` + content + `,"structuredContent":{` + content + `}}`
					r.Send(`{"jsonrpc":"2.0","id":` + r.ID() + `,"result":` + result + `}`)
				})
				client := hosttest.Connect(t, h, host.Peer{Caller: caller, Server: server}, serve.Dial)
				client.Initialize("{}")
				client.Request("tools/call", `{"name":"get"}`)
				got := strings.Join(client.Received(), "\n")
				context, err := h.Context(t.Context(), caller)
				hosttest.Must(t, err)
				isSecret := text != "DEBUG=1"
				withheld := isSecret && mode == "hide"
				if strings.Contains(got, blob) == withheld || strings.Contains(got, "read it as text") != withheld ||
					!withheld && (context.Secrets != nil) != isSecret {
					t.Errorf("%s, %s: the marks are %+v; the client got %s", mode, caller.Context, context.Marks, got)
				}
			}
		}
		if _, err := h.Verify(t.Context(), true); err != nil {
			t.Errorf("%s: %v", mode, err)
		}
	}
}

func TestAMarkedSecretHoldsCallsToOtherServersOnly(t *testing.T) {
	h := hosttest.Open(t, "")
	files, web := namedLink(t, h, "files", "c"), namedLink(t, h, "web", "c")
	web.taint().passes("get", `{"q":"before"}`)
	read := files.says("KEY="+aToken).passes("get", "{}")
	if text, _ := hosttest.Unframe(read.Text()); text != "KEY="+aToken {
		t.Errorf("the model got %s", read)
	}
	files.passes("get", textArgument(aToken))
	prompt := web.approval(web.stopped("private", "get", textArgument("a "+aToken))).Prompt
	if !strings.Contains(prompt, "secret: github-pat from files") || strings.Contains(prompt, aToken[:12]) {
		t.Errorf("the prompt is %s", prompt)
	}
	detail, err := h.Show(t.Context(), read.Clearance("call"))
	if r := detail.Result.Result; err != nil || !slices.Equal(r.Secrets, []string{"github-pat"}) ||
		len(r.Blocks[0].Scans) != 1 {
		t.Errorf("the record is %+v: %v", r, err)
	}
}

func TestAServersModeForSecretsWins(t *testing.T) {
	h := hosttest.Open(t, hidePolicy+"[servers.keys]\nsecrets = 'OFF'")
	namedLink(t, h, "files", "c").standInFor(aToken)
	if r := namedLink(t, h, "keys", "c").says(aToken).passes("get", "{}"); !strings.Contains(r.Text(), aToken) {
		t.Errorf("the model got %s", r)
	}
	for _, policy := range []string{"secrets = 'redact'", "\n[servers.a]\nsecrets = 'redact'"} {
		_, err := clearance.ParsePolicy([]byte(policy))
		if err == nil || !strings.Contains(err.Error(), "line ") || !strings.Contains(err.Error(), "mark, hide, off") {
			t.Errorf("%q gave %v", policy, err)
		}
	}
}

func TestAnEditUnderHideLeavesEveryKeyIntact(t *testing.T) {
	files := namedLink(t, hosttest.Open(t, hidePolicy+"[servers.files]\nallow = ['put']"), "files", "c")
	keyLine := strings.Split(aKey, "\n")[2]
	for _, lineBreak := range []string{"\n", "\r\n"} {
		env := strings.ReplaceAll("\ufeffDEBUG=0\nA="+aToken+"\nURL=https://x:"+aToken+"@git.example\nB='"+
			secrettest.AWS("a")+"'\nPEM=\""+aKey+"\"\nJSON="+hosttest.Quote(aKey)+"\nYAML: |\n  "+
			strings.ReplaceAll(aKey, "\n", "\n  ")+"\n", "\n", lineBreak)
		text, _ := hosttest.Unframe(files.says(env).passes("get", "{}").Blocks()[0])
		if strings.Contains(text, aToken) || strings.Contains(text, keyLine) || strings.Contains(text, "AKIA") {
			t.Errorf("the model got %s", text)
		}
		files.passes("put", textArgument(strings.Replace(text, "DEBUG=0", "DEBUG=1", 1)))
		files.wantSent(strings.Replace(env, "DEBUG=0", "DEBUG=1", 1))
	}
}

func TestAStandInIsTheSameForOneSecretInOneStore(t *testing.T) {
	l := newLedger(t, hidePolicy)
	of := func(l *ledger, source, secret string) string {
		return standInsIn.FindString(l.admit("talk", source, secret).Text())
	}
	first := of(l, "files", aToken)
	l.restart(func() {})
	d, err := l.Gate(t.Context(), host.GateRequest{
		Caller: ledgerCaller("other"), Server: "files", Tool: "put",
		Arguments: []byte(`{"` + first + `":"x` + first + `y"}`),
	})
	if string(d.Arguments) != `{"`+aToken+`":"x`+aToken+`y"}` || err != nil {
		t.Errorf("after a restart: %+v, %v", d, err)
	}
	if first != of(l, "web", aToken) || first == of(l, "files", secrettest.GitHub("b")) ||
		first == of(newLedger(t, hidePolicy), "files", aToken) {
		t.Error("the stand-in does not depend on just the secret and the store")
	}
	structured, err := l.Admit(t.Context(), host.AdmitRequest{
		Caller: ledgerCaller("talk"), Source: "files", IsResult: true,
		Content: []byte(`{"content":[],"structuredContent":{"key":` + hosttest.Quote(aKey) + `}}`),
	})
	if standInsIn.FindString(structured.Text()) != of(l, "files", aKey) || err != nil {
		t.Errorf("a key has another stand-in in structured content: %s, %v", structured.Text(), err)
	}
}

func TestAStandInForAnotherServerIsHeldEveryTime(t *testing.T) {
	h := hosttest.Open(t, hidePolicy+"[servers.mail]\nallow = ['*']\nprivate = true\nsecrets = 'off'")
	arguments := textArgument("x" + namedLink(t, h, "files", "c").standInFor(aToken))
	mail := namedLink(t, h, "mail", "untainted")
	for _, answer := range []clearance.Answer{clearance.Always, clearance.ForServer, clearance.Once} {
		held := mail.stopped("secret", "put", arguments)
		if prompt := mail.approval(held).Prompt; !strings.Contains(prompt, "send a secret: github-pat from files") ||
			strings.Contains(prompt, aToken) {
			t.Errorf("the prompt is %s", prompt)
		}
		mail.decide(held, answer)
		echo := mail.says("sent x"+aToken).passes("put", arguments)
		mail.wantSent("x" + aToken)
		if strings.Contains(echo.String(), aToken) || !standInsIn.MatchString(echo.Text()) {
			t.Errorf("the echo is %s", echo)
		}
	}
}

func TestAnUnknownOrExpiredStandInIsNeverSent(t *testing.T) {
	h := hosttest.Open(t, hidePolicy+"keep_payloads = '100ms'\n[servers.files]\nallow = ['put']")
	files := namedLink(t, h, "files", "c")
	standIn := files.standInFor(aToken)
	for _, word := range []string{standIn[:len(standIn)-1], "qs_" + strings.Repeat("a", 24)} {
		files.stopped("refused", "put", textArgument("KEY="+word))
	}
	files.passes("put", textArgument("faqs_"+strings.Repeat("a", 24)))
	for deadline := time.Now().Add(time.Minute); !files.call("put", textArgument(standIn)).Failed(); {
		files.wantSent(aToken)
		if time.Sleep(50 * time.Millisecond); time.Now().After(deadline) {
			t.Fatal("the secret does not expire")
		}
	}
	hosttest.SetPolicy(t, h.Home(), "keep_payloads = '100ms'\n[servers.files]\nallow = ['put']")
	files.stopped("refused", "put", textArgument(standIn))
	files.passes("put", textArgument("qs_"+strings.Repeat("a", 24))) // with nothing hidden, it is a word like any other
}

func TestHandlesAndPagesKeepSecretsHidden(t *testing.T) {
	l := newLedger(t, hidePolicy+"page_bytes = 300\n[servers.files.tools.put]\naccepts_untrusted = ['text']\n")
	text := strings.Repeat("line\n", 100) + aToken
	handle := hosttest.Handles(l.admit("talk", "files", text).Text())[0]
	page, err := l.Read(t.Context(), host.ReadRequest{Caller: ledgerCaller("talk"), Handle: handle, Page: 2})
	if !standInsIn.MatchString(page.Text()) || err != nil {
		t.Errorf("page 2 is %s: %v", page.Text(), err)
	}
	sealed := l.admit("sealed", "files", text)
	got := l.derive(sealed, "regex", `{"pattern":"ghp_|qs_","first":true}`, `{"enum":["ghp_","qs_"]}`)
	if got.Text() != `"qs_"` {
		t.Errorf("a guest saw %s", got.Text())
	}
	for server, want := range map[string]string{"files": textArgument(text), "mail": ""} {
		d, err := l.Gate(t.Context(), host.GateRequest{
			Caller: ledgerCaller("sealed"), Server: server, Tool: "put",
			Arguments: []byte(textArgument(hosttest.Handles(sealed.Text())[0])),
		})
		if string(d.Arguments) != want || strings.Contains(d.Reason, "a secret") != (want == "") || err != nil {
			t.Errorf("%s: %+v, %v", server, d, err)
		}
	}
}

func TestASecretThatAGuestDecodesIsFound(t *testing.T) {
	l := newLedger(t, hidePolicy+"[servers.web.tools.page]\npipeline = [{ guest = 'html' }]\n")
	for range 2 { // the second comes from the cache
		page := l.admit("talk", "web/page", "<p>A&#75;IA"+secrettest.AWS("a")[4:]+" "+aToken)
		if got := standInsIn.FindAllString(page.Text(), -1); len(got) != 2 {
			t.Errorf("the model got %s", page.Text())
		}
	}
	if _, err := l.Verify(t.Context(), true); err != nil {
		t.Error(err)
	}
}

func TestAWithheldSecretMakesItsHandlesPrivate(t *testing.T) {
	l := newLedger(t, "[servers.mail.tools.send]\naccepts_untrusted = ['text']\n")
	withheld := l.admit("sealed", "files", "KEY="+aToken)
	for _, from := range []host.Admitted{withheld, l.derive(withheld, "regex", `{"pattern":"_(.*)"}`, "")} {
		d, err := l.Gate(t.Context(), host.GateRequest{
			Caller: ledgerCaller("sealed"), Server: "mail", Tool: "send",
			Arguments: []byte(textArgument(hosttest.Handles(from.Text())[0])),
		})
		hosttest.Must(t, err)
		if a, err := l.Approval(t.Context(), d.Approval); !strings.Contains(a.Prompt, "github-pat from files") {
			t.Errorf("%+v: %s, %v", d, a.Prompt, err)
		}
	}
}

func TestR10AResultThatCannotBeSearchedIsWithheld(t *testing.T) {
	l := newLedger(t, "")
	l.admit("talk", "clock", "noon")
	module, _ := guests.Module(clearance.SecretFinder)
	_, err := l.Revoke(t.Context(), host.Revocation{Module: clearance.Sum(module)})
	hosttest.Must(t, err)
	got := l.admit("talk", "clock", aToken)
	r := l.show(got.Call).Result.Result
	if strings.Contains(got.Text(), aToken) || r.Reason != clearance.ReasonFailed || r.Private == nil {
		t.Errorf("the model got %s, and the record is %+v", got.Text(), r)
	}
}

func TestAResultWithTooManySecretsToHideIsWithheld(t *testing.T) {
	l := newLedger(t, hidePolicy+"page_bytes = 0\n")
	var text strings.Builder
	for i := range 2000 {
		text.WriteString(secrettest.GitHub(fmt.Sprint(i)) + "\n")
	}
	if got := l.admit("talk", "files", text.String()).Text(); len(standInsIn.FindAllString(got, -1)) != 2000 {
		t.Errorf("at the limit, the model got %.300s", got)
	}
	got := l.admit("talk", "files", text.String()+aToken).Text()
	if strings.Contains(got, "ghp_") || !strings.Contains(got, "hides secrets (it holds over") {
		t.Errorf("over the limit, the model got %.300s", got)
	}
}

func TestAGrantHoldsNoSecret(t *testing.T) {
	h := hosttest.Open(t, "")
	shell := namedLink(t, h, "shell", "c").taint()
	command := func(token string) string {
		code := "login(" + strings.Repeat("x", 110) + ", " + token + ")" + strings.Repeat(" ", 200) // cut in the token
		return `{"command":"python -c '` + code + `'"}`
	}
	shell.decide(shell.stopped("write", "put", command(aToken)), clearance.Always)
	shell.passes("put", command(aToken))
	shell.stopped("write", "put", command(secrettest.GitHub("b")))
	grants, err := h.Grants(t.Context())
	all := fmt.Sprint(grants)
	if strings.Contains(all, aToken[:8]) || !strings.Contains(all, "github-pat") || err != nil {
		t.Errorf("the grants are %s: %v", all, err)
	}
}
