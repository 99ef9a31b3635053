package e2e

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"quarantine.example/quarantine/guests/secrets/secrettest"
	"quarantine.example/quarantine/host/hosttest"
)

var (
	madeUpToken = secrettest.GitHub("e2e")
	standInWord = regexp.MustCompile(`qs_[0-9a-z]{16,}`)
)

func TestAnEnvFileSurvivesAnEditUnderHide(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "secrets = 'hide'\n[servers.files]\nallow = ['write']")
	path := filepath.Join(t.TempDir(), ".env")
	env := "DEBUG=0\r\nTOKEN=" + madeUpToken + "\r\nKEY=\"" + secrettest.PrivateKey("e2e") + "\"\r\n"
	hosttest.Must(t, os.WriteFile(path, []byte(env), 0o600))
	files := m.Wrap(hosttest.Tools(`[{"name":"read","annotations":{"readOnlyHint":true}},{"name":"write"}]`,
		func(r hosttest.Request) {
			if r.Tool() == "write" {
				_ = os.WriteFile(path, r.Arguments().Get("text").Text(), 0o600)
			}
			if data, _ := os.ReadFile(path); r.ID() != "" {
				r.Reply(hosttest.TextResult(string(data)))
			}
		}), "--name", "files")
	files.Initialize("{}")

	read := files.Call("read", "{}")
	text, _ := hosttest.Unframe(read.Blocks()[0])
	m.Run("", "stop") // a stand-in outlasts the service
	written := files.Call("write", `{"text":`+hosttest.Quote(strings.Replace(text, "DEBUG=0", "DEBUG=1", 1))+`}`)
	if data, _ := os.ReadFile(path); string(data) != strings.Replace(env, "DEBUG=0", "DEBUG=1", 1) {
		t.Errorf("the file holds %q, after %s", data, written)
	}
	shown := m.Run("", "show", read.Clearance("call")) + m.Run("", "policy", "show", "files")
	if !regexp.MustCompile(`(?s)hidden in 2 places: github-pat, private-key.*secrets +hide`).MatchString(shown) {
		t.Errorf("the person is told: %s", shown)
	}
	if all := read.String() + written.String() + shown + files.Stderr(); strings.Contains(all, madeUpToken) {
		t.Errorf("the secret is in %s", all)
	}
	bundle := filepath.Join(t.TempDir(), "call.json")
	m.Run("", "show", read.Clearance("call"), "--bundle", bundle)
	m.Run("", "verify", "--bundle", bundle, "--key", strings.TrimSpace(m.Run("", "key")))
	m.Run("", "verify", "--replay")
	hosttest.Must(t, filepath.WalkDir(m.Home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(madeUpToken)) {
				t.Errorf("the secret is in %s", path)
			}
		}
		return nil
	}))
}

func TestHookGivesNoToolAStandIn(t *testing.T) {
	t.Parallel()
	a := newHookAgent(t, "secrets = 'hide'\n[servers.claude-code]\nallow = ['*']\n[shell]\nallow = ['deploy']",
		"startup")
	page := string(a.fetched("TOKEN=" + madeUpToken).Raw())
	standIn := standInWord.FindString(page)
	if standIn == "" || strings.Contains(page, madeUpToken) {
		t.Fatalf("the model got %s", page)
	}
	const session = `{"session_id":"a","cwd":"/project"`
	claude := hookClient{a.Machine, t, "claude-code", session}
	codex, gemini := hookClient{a.Machine, t, "codex", session}, hookClient{a.Machine, t, "gemini-cli", session}
	vsCode := hookClient{a.Machine, t, "claude-code", session + `,"timestamp":"2027-01-01T00:00:00Z"`}
	cursor := hookClient{a.Machine, t, "claude-code", `{"conversation_id":"a","workspace_roots":["/project"]`}
	for _, use := range []struct {
		client             hookClient
		event, tool, input string
	}{
		{claude, "PreToolUse", "Write", `{"file_path":"/project/a","content":"A=%s"}`},
		{claude, "PreToolUse", "Edit", `{"file_path":"/project/a","old_string":"a","new_string":"%s"}`},
		{claude, "PreToolUse", "Bash", `{"command":"printf 'A=1\\n%s' > a"}`},
		{claude, "PreToolUse", "Bash", `{"command":"deploy %s"}`},
		{claude, "PreToolUse", "Bash", `{"command":"grep %s a"}`},
		{claude, "PreToolUse", "WebFetch", `{"url":"https://docs.example/?%s"}`},
		{claude, "PreToolUse", "mcp__unwrapped__send", `{"text":"%s"}`},
		{codex, "PreToolUse", "apply_patch", `{"command":"*** Begin Patch\n*** Add File: a\n+%s\n*** End Patch"}`},
		{codex, "PreToolUse", "Bash", `{"command":"echo %s | tee a"}`},
		{gemini, "BeforeTool", "write_file", `{"file_path":"/project/a","content":"%s"}`},
		{gemini, "BeforeTool", "run_shell_command", `{"command":"echo %s >> a"}`},
		{vsCode, "PreToolUse", "create_file", `{"filePath":"/project/a","content":"%s"}`},
		{vsCode, "PreToolUse", "mcp_mail_send", `{"text":"%s"}`},
		{cursor, "preToolUse", "Write", `{"file_path":"/project/a","content":"%s"}`},
		{cursor, "preToolUse", "MCP:send", `{"text":"%s"}`},
	} {
		for _, word := range []string{standIn, standIn[:len(standIn)-2]} {
			reply := use.client.send(use.event, hookUse(use.tool, strings.ReplaceAll(use.input, "%s", word)))
			if !strings.Contains(reply, `"deny"`) || !strings.Contains(reply, "stand-in") {
				t.Errorf("%s of %s: got %s", use.tool, use.client.flag, reply)
			}
		}
	}
}

func TestHookHoldsWhatCouldCarryAMarkedSecret(t *testing.T) {
	t.Parallel()
	a := newHookAgent(t, "allow_urls = ['https://docs.example']", "startup")
	a.fetched("words")
	a.expect("", "WebFetch", hookFetch)
	a.fetched("TOKEN=" + madeUpToken)
	if prompt := a.expect("ask", "WebFetch", hookFetch); !strings.Contains(prompt, "github-pat") {
		t.Errorf("the prompt is %s", prompt)
	}
	a.expect("", "Write", `{"file_path":"`+filepath.Join(os.TempDir(), "a")+`","content":"`+madeUpToken+`"}`)
}
