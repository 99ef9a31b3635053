package e2e

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/table"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/guests/secrets/secrettest"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
)

// Every marker starts with zqx. A context's name is not encrypted, so that one shows that the search works.
var markerPattern = regexp.MustCompile(`zqx[a-z]+`)

const visibleMarker = "zqxcontext"

// markersIn returns, for each marker, the files of a state folder that hold it, with any compression undone.
func markersIn(t *testing.T, home string) map[string][]string {
	found := map[string][]string{}
	hosttest.Must(t, fs.WalkDir(os.DirFS(home), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return err
		}
		data, err := readAll(filepath.Join(home, name))
		if errors.Is(err, fs.ErrNotExist) { // the service is at work
			return nil
		}
		for _, marker := range markerPattern.FindAll(data, -1) {
			if len(marker) > 7 && !slices.Contains(found[string(marker)], name) { // shorter ones arise by chance
				found[string(marker)] = append(found[string(marker)], name)
			}
		}
		return err
	}))
	return found
}

// readAll returns a file's bytes, and after them what they decompress to.
func readAll(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	switch filepath.Ext(path) {
	case ".gz":
		unzipped, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		plain, err := io.ReadAll(unzipped)
		return slices.Concat(data, plain), err
	case ".sst":
		sst, err := table.OpenInMemoryTable(data, 1, &table.Options{Compression: options.Snappy, BlockSize: 4 << 10})
		if err != nil {
			return nil, err
		}
		var plain []byte
		it := sst.NewIterator(0)
		for it.Rewind(); it.Valid(); it.Next() { // over old versions too
			plain = fmt.Appendf(plain, "\n%s\n%s", it.Key(), it.Value().Value)
		}
		return plain, it.Close()
	}
	return data, nil
}

func wantNoText(t *testing.T, when, home string, visibleIn ...string) {
	t.Helper()
	found := markersIn(t, home)
	for _, suffix := range visibleIn {
		isOfKind := func(name string) bool { return strings.HasSuffix(name, suffix) }
		if !slices.ContainsFunc(found[visibleMarker], isOfKind) {
			t.Errorf("%s, the search sees into no %s: %v", when, suffix, found)
		}
	}
	for marker, files := range found {
		if !strings.HasPrefix(marker, visibleMarker) {
			t.Errorf("%s, %s is in %v", when, marker, files)
		}
	}
}

// The policy's own text is on disk, so its guest puts a marker together.
const markerPolicy = `
allow_urls = [%q]
[servers.vault]
secrets = "hide"
[servers.notes.tools.list]
pipeline = [{ guest = "jq", args = { query = '"zq" + "xpipeline"' } }]
`

func TestNoTextOfACallIsOnDisk(t *testing.T) {
	t.Parallel()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<html><p>zqxfetchedpage</p>")
	}))
	defer site.Close()
	model := hosttest.NewModel(t, func(w http.ResponseWriter, r hosttest.ModelRequest) {
		if strings.Contains(r.Data, "zqxsecond") {
			hosttest.Complete(w, "zqxmodelmisfit")
		} else {
			hosttest.Complete(w, `"zqxmodelanswer"`)
		}
	})
	d := newDesk(t, fmt.Sprintf(markerPolicy, site.URL)+model.Policy())
	a := auditor{d.Machine, t}
	plantThroughHook(d)
	plantThroughMCP(a, site.URL)
	plantThroughCommands(a)
	plantSecrets(a)
	s := webtest.ServeOn(t, d.Machine)
	derived := plantThroughHTTP(t, s)
	plantQuestions(a, s)
	wantNoText(t, "while it runs", a.Home, ".mem")

	hosttest.Must(t, a.Service().Kill())
	<-s.Exited
	wantNoText(t, "after a kill", a.Home, ".mem", ".sst")

	s = webtest.ServeOn(t, d.Machine)
	for range 260 {
		s.Post("/v1/admit", `{"context":"filler","text":"filler"}`)
	}
	a.Run("", "log", "archive", "--before", "0s")
	a.Run("", "stop")
	<-s.Exited
	wantNoText(t, "once archived", a.Home, ".sst", ".gz")

	// It is all still there for a person.
	a.Run("", "verify", "--replay")
	for marker, command := range map[string][]string{
		"zqxhttpquery":      {"show", derived},
		"zqxhttpheld":       {"approvals"},
		"zqxmcpheld":        {"approvals"},
		"zqxcommandthought": {"trace", "export", "--context", visibleMarker, "--all"},
	} {
		if out := a.Run("", command...); !strings.Contains(out, marker) {
			t.Errorf("%v lacks %s:\n%s", command, marker, out)
		}
	}
}

func wantText(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("want %q in %s", want, got)
	}
}

func plantThroughHook(d desk) {
	d.send("UserPromptSubmit", `"prompt":"zqxhookprompt: read https://zqxhooktyped.example/a"`)
	d.expect("", "Bash", bashInput("echo zqxhookallowed"))
	d.fetched("zqxhookresult https://zqxhookshown.example/")
	d.ran("Bash", bashInput("gh run view 1 --log > zqxhookfile.log"), bashOutput("zqxhookoutput"))
	saved := d.ran("Read", fileInput(filepath.Join(d.dir, "zqxhookfile.log")), fileOutput)
	wantText(d.t, string(saved.Raw()), "untrusted-")
	const push = "git push https://zqxhookremote.example/a zqxhookheld"
	d.expect("ask", "Bash", bashInput(push))
	d.ran("Bash", bashInput(push), bashOutput("zqxhookpushed"))
	d.expect("ask", "WebFetch", `{"url":"https://zqxhookorigin.example/zqxhookpath","prompt":"zqxhookquestion"}`)
	d.child("a1").send("SubagentStop", `"last_assistant_message":"zqxhookreport"`)
}

func plantThroughMCP(a auditor, site string) {
	const tools = `[{"name":"read","annotations":{"readOnlyHint":true}},` +
		`{"name":"list","annotations":{"readOnlyHint":true}},{"name":"send"}]`
	server := hosttest.Tools(tools, func(r hosttest.Request) {
		switch {
		case r.Arguments().Get("fail").True():
			r.Send(`{"jsonrpc":"2.0","id":` + r.ID() + `,"error":{"code":1,"message":"zqxmcperror"}}`)
		case r.Method() == "resources/read":
			r.Reply(`{"contents":[{"uri":"notes:///zqxmcpuri","text":"zqxmcpresource"}]}`)
		case r.ID() != "":
			r.Reply(`{"content":[{"type":"text","text":"[\"zqxmcpresult\"]"}],"structuredContent":{"a":"zqxmcpvalue"}}`)
		}
	})
	agent := a.Wrap(server, "--name", "notes", "--context", "mcp")
	agent.Initialize("{}")
	wantText(a.t, agent.Call("read", `{"q":"zqxmcpallowed"}`).Text(), "zqxmcpresult")
	wantText(a.t, agent.Call("read", `{"fail":true}`).String(), "zqxmcperror")
	wantText(a.t, agent.Request("resources/read", `{"uri":"notes:///zqxmcpuri"}`).String(), "zqxmcp")
	wantText(a.t, agent.Call("list", "{}").Text(), "zqxpipeline")
	wantText(a.t, agent.Call("send", `{"to":"zqxmcpheld@a.example","body":"zqxmcpbody"}`).Text(), "Held")
	wantText(a.t, agent.Call("read", `{"url":"https://zqxmcporigin.example/zqxmcppath"}`).Text(), "Held")

	asked := a.Wrap(server, "--name", "notes", "--context", "mcp")
	asked.Initialize(`{"elicitation":{}}`)
	asked.OnRequest(func(rawjson.Value) string { return `{"action":"accept","content":{"allow":"server"}}` })
	for range 2 { // and then by its grant
		reply := asked.Call("send", `{"to":"zqxmcpgranted@a.example","link":"https://zqxmcpwaived.example/"}`)
		wantText(a.t, reply.Text(), "zqxmcpresult")
	}

	own := a.Start("mcp", "--context", "fetcher")
	own.Initialize("{}")
	wantText(a.t, own.Call("quarantine_fetch", `{"url":"`+site+`/zqxfetchedpath"}`).Text(), "zqxfetchedpage")

	sealed := a.Wrap(server, "--name", "notes", "--context", "mcp-sealed", "--posture", "sealed")
	sealed.Initialize("{}")
	handle := hosttest.Handles(sealed.Call("read", "{}").Text())[0]
	derive := `{"handle":"` + handle + `","guest":"jq","schema":{"type":"boolean"},"args":{"query":%q}}`
	for range 2 { // and then from the cache
		wantText(a.t, sealed.Call("quarantine_derive", fmt.Sprintf(derive, `.[0] == "zqxmcpquery"`)).Text(), "false")
	}
	sealed.Call("quarantine_derive", fmt.Sprintf(derive, `error("zqxmcpfailure")`))
	wantText(a.t, sealed.Call("send", `{"zqxmcpparameter":"`+handle+`"}`).Text(), "Held")
}

func plantThroughCommands(a auditor) {
	a.admit(visibleMarker, "mail/read", "zqxcommandresult")
	a.observe(visibleMarker, "zqxcommandthought")
	a.Run("", "context", "create", "command-child", "--parent", visibleMarker)
	a.Run("zqxcommandreport", "context", "report", "command-child")
}

func plantQuestions(a auditor, s *webtest.Service) {
	const schema = `{"enum":["zqxmodelanswer","zqxmodelchoice"]}`
	_, shown := a.admit("asker", "web/list", `["zqxfirstitem","zqxseconditem"]`, "--posture", "sealed")
	handle := hosttest.Handles(shown)[0]
	out, stderr, _ := a.Try("", "ask", handle, "--context", "asker", "--each", `.[] + "zqxeachquery"`,
		"--question", "zqxcommandquestion", "--schema", schema)
	wantText(a.t, out+stderr, `["zqxmodelanswer",null]`)
	reply := s.Post("/v1/ask",
		`{"context":"asker","handle":"`+handle+`","each":".[0]","question":"zqxhttpquestion","schema":`+schema+`}`)
	wantText(a.t, string(reply.Raw()), "zqxmodelanswer")
}

func plantSecrets(a auditor) {
	token := func(marker string) string {
		return "ghp_" + marker + secrettest.Random(marker, secrettest.Capitals, 36-len(marker))
	}
	call, _ := a.admit("secrets", "files/read", token("zqxmarkedsecret"))
	wantText(a.t, a.Run("", "show", call), "github-pat")

	vault := a.Wrap(hosttest.Tools(`[{"name":"read","annotations":{"readOnlyHint":true}},{"name":"send"}]`,
		func(r hosttest.Request) { r.Reply(hosttest.TextResult(token("zqxhiddensecret"))) }),
		"--name", "vault", "--context", "secrets")
	vault.Initialize("{}")
	standIn := standInWord.FindString(vault.Call("read", "{}").Text())
	wantText(a.t, standIn, "qs_")
	wantText(a.t, vault.Call("send", `{"to":"`+standIn+`"}`).Text(), "Held")
}

// plantThroughHTTP returns a derivation's call.
func plantThroughHTTP(t *testing.T, s *webtest.Service) string {
	post := func(path, body, want string) string {
		t.Helper()
		reply := s.Post(path, strings.ReplaceAll(body, "$C", visibleMarker))
		wantText(t, string(reply.Raw()), want)
		return string(reply.Raw())
	}
	post("/v1/contexts", `{"name":"$C-2","posture":"sealed","intent":"zqxhttpintent https://zqxhttptyped.example/"}`,
		"sealed")
	post("/v1/gate", `{"context":"$C-2","server":"a","tool":"b","arguments":{"a":"zqxhttpallowed"}}`, "allow")
	handle := hosttest.Handles(post("/v1/admit", `{"context":"$C-2","text":"[\"zqxhttpresult\"]"}`, "qh_"))[0]
	derived := post("/v1/derive",
		`{"context":"$C-2","handle":"`+handle+`","guest":"jq","args":{"query":"\"zqxhttpquery\" + .[0]"}}`, "qh_")
	post("/v1/gate", `{"context":"$C","server":"a","tool":"b","arguments":{"to":"zqxhttpheld@a.example"}}`, "held")
	post("/v1/observe", `{"context":"$C","text":"zqxhttpthought"}`, "seq")
	post("/v1/contexts", `{"name":"http-child","parent":"$C"}`, "http-child")
	post("/v1/contexts/http-child/report", `{"text":"zqxhttpreport"}`, "zqxhttpreport")
	return regexp.MustCompile(`c_[0-9a-z]+`).FindString(derived)
}

func TestAHookThatCannotReadItsNotesTrustsNoFile(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "")
	d.ran("Bash", bashInput("gh run view 1 --log > run.log"), bashOutput(""))
	isFramed := func() bool {
		return d.ran("Read", fileInput(filepath.Join(d.dir, "README.md")), fileOutput).Exists()
	}
	if isFramed() {
		t.Fatal("the person's own file is framed")
	}
	notes, _ := filepath.Glob(filepath.Join(d.Home, "hook", "*.files"))
	for _, path := range notes {
		hosttest.Must(t, os.Truncate(path, 60))
	}
	if !isFramed() {
		t.Error("a file that the damaged note may have named is taken for the person's own")
	}
}

func TestTheServiceDoesNotStartWithoutItsKeys(t *testing.T) {
	t.Parallel()
	a := newAuditor(t, "")
	call, _ := a.admit("talk", "mail/read", "words")
	keys := filepath.Join(a.Home, "keys")
	a.Run("", "stop")
	hosttest.Must(t, os.Rename(keys, keys+".away"))
	a.want(1, "keys is missing", "show", call, "--raw")
	hosttest.Must(t, os.Rename(keys+".away", keys))
	wantText(t, a.Run("", "show", call, "--raw"), "words")

	a.Run("", "stop") // the other way that the message offers
	hosttest.Must(t, errors.Join(os.Remove(keys), os.RemoveAll(filepath.Join(a.Home, "db"))))
	_, shown := a.admit("talk", "mail/read", "new words")
	wantText(t, shown, "new words")
}
