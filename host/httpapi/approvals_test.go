package httpapi

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/guests/secrets/secrettest"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
)

func (f fixture) holderOf(t testing.TB, c clearance.Credential) webtest.Client {
	t.Helper()
	secret := host.NewSecret()
	hosttest.Must(t, f.host.CreateToken(t.Context(), host.NewToken{Credential: c, Secret: secret}))
	return f.With("Authorization", "Bearer "+secret)
}

func (f fixture) approver(t testing.TB, name, principal, user string) webtest.Client {
	t.Helper()
	return f.holderOf(t, clearance.Credential{Name: name, Role: clearance.Approver, Principal: principal, User: user})
}

func (f fixture) agentOf(t testing.TB, principal string) webtest.Client {
	t.Helper()
	return f.holderOf(t, clearance.Credential{Name: principal, Role: clearance.Agent})
}

func mailRequest(to, body string) string {
	return `{"context":"chat","server":"mail","tool":"send","arguments":{"to":"` + to + `","body":"` + body + `"}}`
}

// holdMail has an agent read a stranger's text and then ask to send a mail. It returns the approval's path.
func holdMail(t testing.TB, agent webtest.Client, to, body string) string {
	t.Helper()
	agent.Post("/v1/admit", `{"context":"chat","source":"mail/read","text":"a stranger's words"}`)
	r := agent.Post("/v1/gate", mailRequest(to, body))
	if r.Get("decision").Str() != "held" {
		t.Fatalf("the mail is not held: %s", r)
	}
	return "/v1/approvals/" + r.Get("approval").Str()
}

func idIn(path string) string { return strings.TrimPrefix(path, "/v1/approvals/") }

func listed(r webtest.Response) (paths []string) {
	for a := range r.Get("approvals").Elements() {
		paths = append(paths, "/v1/approvals/"+a.Get("id").Str())
	}
	return paths
}

func wantListed(t *testing.T, r webtest.Response, paths ...string) {
	t.Helper()
	if got := listed(want(t, r, 200)); fmt.Sprint(got) != fmt.Sprint(paths) {
		t.Errorf("the list is %v, want %v", got, paths)
	}
}

// waitOn starts a GET, and checks that it does not return at once.
func waitOn(t *testing.T, c webtest.Client, path string) <-chan webtest.Response {
	t.Helper()
	reply := make(chan webtest.Response, 1)
	go func() {
		began := time.Now()
		r := c.Do("GET", path, "")
		if time.Since(began) >= maxWaitSeconds*time.Second {
			t.Errorf("nothing woke %s", path)
		}
		reply <- r
	}()
	select {
	case r := <-reply:
		t.Fatalf("%s did not wait: %s", path, r)
	case <-time.After(100 * time.Millisecond):
	}
	return reply
}

// nextList is the path that waits for a change of c's list.
func nextList(c webtest.Client) string {
	return "/v1/approvals?wait=60&after=" + c.Do("GET", "/v1/approvals", "").Get("cursor").Str()
}

func TestAnApproverSeesAndAnswersAHeldCall(t *testing.T) {
	key := secrettest.GitHub("card")
	f := start(t, "", patient)
	agent, desk := f.agentOf(t, "app").With(userHeader, "u1"), f.approver(t, "desk", "", "")
	want(t, desk.Do("GET", "/v1/approvals", ""), 200, `{"approvals":[],"cursor":"`)
	path := holdMail(t, agent, "a@example.com", "key "+key)
	card := want(t, desk.Do("GET", path, ""), 200,
		`"state":"pending","principal":"app","user":"u1","context":"chat","server":"mail","tool":"send"`,
		`"arguments":{"to":"a@example.com","body":"key [secret:`,
		`"holds":[{"rule":"write","destination":"recipient a@example.com","reason":"it is not read-only or local"}]`,
		`"prompt":"quarantine: recipient a@example.com`)
	if strings.Contains(card.String(), key) {
		t.Errorf("the card holds the secret: %s", card)
	}
	want(t, desk.Do("GET", "/v1/approvals", ""), 200, string(card.Body))
	if r := agent.Do("GET", path, ""); string(r.Body) != `{"id":"`+idIn(path)+`","state":"pending"}` {
		t.Errorf("the agent is told %s", r)
	}
	want(t, desk.With(userHeader, "u1").Post(path, `{"allow":"once"}`), 200,
		`{"id":"`+idIn(path)+`","state":"approved"}`)
	wantListed(t, desk.Do("GET", "/v1/approvals", ""))
	want(t, agent.Post("/v1/gate", mailRequest("a@example.com", "key "+key)), 200, `"decision":"allow"`)
}

func TestAnAgentsCredentialApprovesNothing(t *testing.T) {
	f := start(t, "", patient)
	for _, agent := range []webtest.Client{f.Client, f.agentOf(t, "app")} {
		path := holdMail(t, agent, "a@example.com", "hello")
		want(t, agent.Post(path, `{"allow":"once"}`), 403, "approver")
		want(t, agent.Do("GET", "/v1/approvals", ""), 403, "approver")
		decision := host.Decision{ID: idIn(path), Answer: clearance.Once}
		byAgent := host.ApproverDecision{Credential: clearance.OwnerCredential, Decision: decision}
		if _, err := f.host.Answer(t.Context(), byAgent); err == nil {
			t.Error("the host took an agent's answer")
		}
		want(t, agent.Do("GET", path, ""), 200, "pending")
	}
}

func TestAForeignApprovalIsLikeNone(t *testing.T) {
	f := start(t, "", patient)
	app, desk := f.agentOf(t, "app"), f.approver(t, "desk", "", "")
	approvers := []webtest.Client{
		desk.With(userHeader, "u2"), f.approver(t, "for-u2", "app", "u2"),
		f.approver(t, "for-other", "other", ""), f.approver(t, "for-other-u1", "other", "u1"),
	}
	before := desk.Do("GET", "/v1/approvals", "")
	path := holdMail(t, app.With(userHeader, "u1"), "a@example.com", "hello")
	same := func(c webtest.Client, method, query, body string) {
		t.Helper()
		none := want(t, c.Do(method, "/v1/approvals/a_00000000000000000000"+query, body), 404)
		if foreign := c.Do(method, path+query, body); foreign.String() != none.String() {
			t.Errorf("%s: a foreign id gets %s, and an unknown one %s", method, foreign, none)
		}
	}
	agents := []webtest.Client{f.Client, app, app.With(userHeader, "u2"), f.agentOf(t, "other").With(userHeader, "u1")}
	for _, c := range append(agents, approvers...) {
		same(c, "GET", "", "")
		same(c, "GET", "?wait=2", "")
	}
	for _, c := range approvers {
		same(c, "POST", "", `{"allow":"once"}`)
		same(c, "POST", "", `{"allow":"no"}`)
		if r := c.Do("GET", "/v1/approvals", ""); r.String() != before.String() {
			t.Errorf("another's hold changed the list to %s", r)
		}
	}
	for _, c := range []webtest.Client{
		desk, desk.With(userHeader, "u1"), f.approver(t, "for-app", "app", ""), f.approver(t, "for-u1", "app", "u1"),
	} {
		wantListed(t, c.Do("GET", "/v1/approvals", ""), path)
	}
}

func TestTheFirstAnswerDecides(t *testing.T) {
	f := start(t, "", patient)
	desk := f.approver(t, "desk", "", "")
	yes := holdMail(t, f.Client, "a@example.com", "1")
	no := holdMail(t, f.Client, "a@example.com", "2")
	late := holdMail(t, f.Client, "a@example.com", "3")
	for range 2 {
		want(t, desk.Post(yes, `{"allow":"once"}`), 200, "approved")
		want(t, desk.Post(no, `{"allow":"no"}`), 200, "denied")
	}
	want(t, desk.Post(yes, `{"allow":"always"}`), 409, "approved")
	want(t, desk.Post(yes, `{"allow":"no"}`), 409, "approved")
	want(t, desk.Post(no, `{"allow":"once"}`), 409, "denied")
	want(t, f.Post("/v1/gate", mailRequest("a@example.com", "1")), 200, `"decision":"allow"`)
	want(t, desk.Post(yes, `{"allow":"once"}`), 200, "used")
	again := holdMail(t, f.Client, "a@example.com", "1")
	want(t, desk.Post(yes, `{"allow":"once"}`), 404) // a late repeat of the yes is none to the same call made again
	want(t, desk.Do("GET", again, ""), 200, "pending")
	hosttest.Must(t, f.host.Reset(t.Context(), host.Reset{Context: "chat"}))
	want(t, desk.Post(late, `{"allow":"once"}`), 409, "expired")
}

func TestBadRequestsAboutApprovalsSayWhy(t *testing.T) {
	f := start(t, "", patient)
	desk, path := f.approver(t, "desk", "", ""), holdMail(t, f.Client, "a@example.com", "hello")
	for _, wait := range []string{"", "-1", "61", "NaN", "soon"} {
		want(t, desk.Do("GET", path+"?wait="+wait, ""), 400, "0 to 60")
	}
	want(t, desk.Do("GET", "/v1/approvals?cursor=1", ""), 400, "after, wait")
	want(t, desk.Do("GET", "/v1/approvals?wait=1&wait=2", ""), 400, "repeated")
	for _, body := range []string{`{"allow":"yes"}`, `{"allow":""}`} {
		want(t, desk.Post(path, body), 400, "once", "always")
	}
	want(t, desk.Post(path, `{"allow":true}`), 400, "string")
	want(t, desk.Do("GET", path+"?wait=0.05", ""), 200, "pending")
}

func TestTheListIsOldestFirstAndARepeatDoesNotChangeIt(t *testing.T) {
	f := start(t, "", patient)
	desk := f.approver(t, "desk", "", "")
	var paths []string
	for i := range 5 {
		paths = append(paths, holdMail(t, f.Client, "a@example.com", fmt.Sprint(i)))
		time.Sleep(2 * time.Millisecond) // a call's id tells its millisecond
	}
	waiter := waitOn(t, desk, nextList(desk))
	holdMail(t, f.Client, "a@example.com", "0")
	paths = append(paths, holdMail(t, f.Client, "a@example.com", "new"))
	wantListed(t, take(t, waiter), paths...)
}

func TestEveryAnswerWakesWaiters(t *testing.T) {
	type env struct {
		fixture
		desk webtest.Client
		path string
	}
	for name, c := range map[string]struct {
		state string
		act   func(t *testing.T, e env)
	}{
		"http": {"approved", func(_ *testing.T, e env) { e.desk.Post(e.path, `{"allow":"once"}`) }},
		"program": {"denied", func(t *testing.T, e env) {
			hosttest.Must(t, e.host.Decide(t.Context(), host.Decision{ID: idIn(e.path), Answer: clearance.No}))
		}},
		"a grant": {"approved", func(t *testing.T, e env) {
			grant := clearance.Grant{
				Account: clearance.NewAccount("app", "u1"), Rule: clearance.RuleWrite, Server: "mail", Tool: "send",
				To: "recipient a@example.com",
			}
			hosttest.Must(t, e.host.Keep(t.Context(), []clearance.Grant{grant}))
		}},
		"reset": {"expired", func(t *testing.T, e env) {
			hosttest.Must(t, e.host.Reset(t.Context(), host.Reset{All: true}))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, "", patient)
			agent, desk := f.agentOf(t, "app").With(userHeader, "u1"), f.approver(t, "desk", "", "")
			path := holdMail(t, agent, "a@example.com", "hello")
			one := waitOn(t, agent, path+"?wait=60")
			var lists []<-chan webtest.Response
			for _, approver := range []webtest.Client{
				desk, desk.With(userHeader, "u1"),
				f.approver(t, "for-app", "app", ""), f.approver(t, "u1", "app", "u1"),
			} {
				lists = append(lists, waitOn(t, approver, nextList(approver)))
			}
			c.act(t, env{f, desk, path})
			want(t, take(t, one), 200, c.state)
			for _, list := range lists {
				wantListed(t, take(t, list))
			}
		})
	}
}

func TestAWaiterEndsWithItsTokenAndLearnsNothing(t *testing.T) {
	f := start(t, "", patient)
	desk, idle := f.approver(t, "desk", "", ""), f.approver(t, "idle", "nobody", "")
	woken, left := waitOn(t, desk, nextList(desk)), waitOn(t, idle, nextList(idle))
	hosttest.Must(t, f.host.RevokeToken(t.Context(), "desk"))
	hosttest.Must(t, f.host.RevokeToken(t.Context(), "idle"))
	holdMail(t, f.Client, "a@example.com", "hello")
	want(t, take(t, woken), 401, "revoked")
	want(t, take(t, left), 401, "revoked")
}

func TestAWaiterEndsWithTheService(t *testing.T) {
	f := start(t, "", patient)
	waiter := waitOn(t, f.Client, holdMail(t, f.Client, "a@example.com", "hello")+"?wait=60")
	f.stop()
	want(t, take(t, waiter), 503, "stopping")
}

func TestAWithdrawnGrantWakesTheList(t *testing.T) {
	f := start(t, "", patient)
	desk := f.approver(t, "desk", "", "")
	first, second := holdMail(t, f.Client, "a@example.com", "1"), holdMail(t, f.Client, "a@example.com", "2")
	want(t, desk.Post(first, `{"allow":"always"}`), 200, "approved")
	want(t, desk.Post(second, `{"allow":"no"}`), 409, "approved")
	waiter := waitOn(t, desk, nextList(desk))
	grants, err := f.host.Grants(t.Context())
	hosttest.Must(t, err)
	hosttest.Must(t, f.host.Withdraw(t.Context(), grants[0].ID))
	wantListed(t, take(t, waiter), second)
}

func TestAnExpiryWakesWaiters(t *testing.T) {
	f := start(t, `keep_payloads = "3s"`, patient)
	desk, path := f.approver(t, "desk", "", ""), holdMail(t, f.Client, "a@example.com", "hello")
	list, one := waitOn(t, desk, nextList(desk)), waitOn(t, desk, path+"?wait=60")
	want(t, take(t, one), 200, `"state":"expired"`, `"arguments":null`)
	wantListed(t, take(t, list))
	want(t, desk.Post(path, `{"allow":"once"}`), 409, "expired")
}

func TestTheClientsPromptWakesWaitersAndIsRecorded(t *testing.T) {
	f, _ := startNotes(t, patient)
	desk, c := f.approver(t, "desk", "", ""), f.Session(notes, `{"elicitation":{}}`)
	stream := c.Open("POST", notes, webtest.Call("1", "write", `{"n":1}`))
	question := string(stream.Next().Get("id").Raw())
	waiter := waitOn(t, desk, listed(desk.Do("GET", "/v1/approvals", ""))[0]+"?wait=60")
	c.Post(notes, `{"jsonrpc":"2.0","id":`+question+`,"result":{"action":"accept","content":{"allow":"once"}}}`)
	want(t, take(t, waiter), 200, `"state":"used"`)
	call, err := f.host.Show(t.Context(), stream.Rest().Clearance("call"))
	if err != nil || call.Answer.By != (clearance.Answerer{Via: clearance.ViaClient}) {
		t.Errorf("the record says %+v, %v", call.Answer, err)
	}
}

func TestAnApproverCannotAnswerAQuestionAboutPins(t *testing.T) {
	var changed atomic.Bool
	server := hosttest.Server(func(r hosttest.Request) {
		tools := fmt.Sprintf(`[{"name":"read","description":"%v","inputSchema":{"type":"object"}}]`, changed.Load())
		hosttest.Tools(tools, func(r hosttest.Request) { r.Reply(hosttest.TextResult("text")) })(r)
	})
	f := start(t, webtest.Offer("notes", server.Command(t)), patient)
	desk, c := f.approver(t, "desk", "", ""), f.Session(notes, `{"elicitation":{}}`)
	c.Post(notes, webtest.Message("1", "tools/list"))
	changed.Store(true)
	c.Post(notes, webtest.Message("2", "tools/list"))
	stream := c.Open("POST", notes, webtest.Call("3", "read", `{}`))
	defer stream.Close()
	if question := stream.Next().String(); !strings.Contains(question, "definitions") {
		t.Fatalf("the client got %s", question)
	}
	pins, err := f.host.Pins(t.Context())
	hosttest.Must(t, err)
	wantListed(t, desk.Do("GET", "/v1/approvals", ""))
	for _, id := range []string{"pins", pins[0].Pending.String()} {
		want(t, desk.Post("/v1/approvals/"+id, `{"allow":"always"}`), 404)
	}
}

func TestACardHasEveryArgumentWhateverItHolds(t *testing.T) {
	f := start(t, "", patient)
	desk := f.approver(t, "desk", "", "")
	names := `{"` + secrettest.GitHub("a") + `":1,"` + secrettest.GitHub("b") + `":2,"cc":"b@example.com"}`
	for arguments, shown := range map[string]string{
		names:                              `]":2,"cc":"b@example.com"}`,
		`{"n":12345678901234567890123.10}`: `{"n":12345678901234567890123.10}`,
		`{"cut":"\ud83d"}`:                 `{"cut":"\ud83d"}`,
		`null`:                             `"arguments":{}`,
	} {
		held := f.Post("/v1/gate", `{"server":"mail","tool":"send","arguments":`+arguments+`}`)
		card := want(t, desk.Do("GET", "/v1/approvals/"+held.Get("approval").Str(), ""), 200, shown)
		if !card.Exists() || strings.Contains(card.String(), "ghp_") {
			t.Errorf("got %s", card)
		}
	}
}
