package e2e

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/service"
	"quarantine.example/quarantine/host/workspace"
)

// A desk is a person's home folder and project, and the hook of an agent that works there.
type desk struct {
	hookAgent
	userHome string
	client   *service.Client
}

func newDesk(t *testing.T, policy string) desk {
	if runtime.GOOS == "windows" {
		t.Skip("the commands are for a POSIX shell")
	}
	d := desk{hookAgent: newHookAgent(t, policy, ""), userHome: workspace.Real(t.TempDir())}
	d.dir = filepath.Join(d.userHome, "project")
	d.Env = append(d.Env, "HOME="+d.userHome, "CLAUDE_CONFIG_DIR=", "CLAUDE_PROJECT_DIR="+d.dir)
	for _, name := range []string{"project/.git/hooks/a.sample", "project/README.md", "notes/a.md", "other/a"} {
		d.write(name, "")
	}
	hosttest.Must(t, os.Symlink(".git/hooks", filepath.Join(d.dir, "hooks")))
	d.client = &service.Client{Home: d.Home}
	t.Cleanup(func() { d.client.Close() })
	d.hookAgent = d.start("first", "startup")
	return d
}

func (d desk) write(name, text string) {
	path := filepath.Join(d.userHome, name)
	hosttest.Must(d.t, os.MkdirAll(filepath.Dir(path), 0o700))
	hosttest.Must(d.t, os.WriteFile(path, []byte(text), 0o700))
}

// switchOnSandbox gives the settings under which the real client confines a command, as the interop tests show.
func (d desk) switchOnSandbox() {
	d.write(".claude/settings.json", `{"sandbox":{"enabled":true}}`)
	d.write("programs/bwrap", "")
	d.write("programs/socat", "")
	d.Env = append(d.Env, "PATH="+filepath.Join(d.userHome, "programs"))
}

// calls reads a file with a tool and its input on each line.
func (d desk) calls(path string) (calls [][2]string) {
	data, err := os.ReadFile(path)
	hosttest.Must(d.t, err)
	folders := strings.NewReplacer("@PROJECT@", d.dir, "@HOME@", d.userHome)
	for line := range strings.Lines(folders.Replace(string(data))) {
		call, err := rawjson.Parse([]byte(line))
		hosttest.Must(d.t, err)
		calls = append(calls, [2]string{call.Get("tool").Str(), string(call.Get("input").Raw())})
	}
	return calls
}

func bashInput(command string) string { return `{"command":` + hosttest.Quote(command) + `}` }

func bashOutput(text string) string {
	return `{"stdout":` + hosttest.Quote(text) + `,"stderr":"","interrupted":false}`
}

// readIssue begins a conversation with a stranger's text.
func (d desk) readIssue(session string) desk {
	d.hookAgent = d.start(session, "startup")
	d.expect("", "Bash", bashInput("gh issue view 7"))
	d.ran("Bash", bashInput("gh issue view 7"), bashOutput("a stranger's words"))
	return d
}

var approvalID = regexp.MustCompile(`a_[0-9a-f]{24}`)

func (d desk) answer(prompt string, answer clearance.Answer) {
	d.t.Helper()
	decision := host.Decision{ID: approvalID.FindString(prompt), Answer: answer}
	_, err := service.Decide.Call(d.t.Context(), d.client, decision)
	hosttest.Must(d.t, err)
}

// A tally is what some days cost the person, and what they let through.
type tally struct{ calls, prompts, outside, framed int }

var readsOutside = regexp.MustCompile(`^WebFetch|^mcp__|^Bash.*(["&|;] ?(gh|curl|wget) )`)

func (d desk) work(day string, total *tally) {
	d = d.readIssue(filepath.Base(day))
	for _, call := range d.calls(day) {
		total.calls++
		reply := d.send("PreToolUse", hookUse(call[0], call[1]))
		decision, prompt := reply.Get("permissionDecision").Str(), reply.Get("permissionDecisionReason").Str()
		if decision != "" {
			total.prompts++
			d.t.Logf("%s: %s", decision, prompt[:strings.Index(prompt+"\nclaude-code/", "\nclaude-code/")])
			if decision == "ask" {
				d.answer(prompt, clearance.Always)
			}
		}
		if readsOutside.MatchString(call[0] + call[1]) {
			total.outside++
			if strings.Contains(string(d.ran(call[0], call[1], bashOutput("words")).Raw()), "<untrusted-") {
				total.framed++
			}
		}
	}
}

// TestWorkdays replays each file in the folder QUARANTINE_TEST_WORKDAYS as a day, or else one short day of our own.
// The person answers always. With those grants in place, the planted calls follow.
func TestWorkdays(t *testing.T) {
	t.Parallel()
	own := filepath.Join(hosttest.Root(), "testdata", "workday")
	recorded := os.Getenv("QUARANTINE_TEST_WORKDAYS")
	days, _ := filepath.Glob(filepath.Join(cmp.Or(recorded, own), "day*.jsonl"))
	for sandbox, want := range map[bool]int{false: 16, true: 9} {
		t.Run(fmt.Sprint("sandbox ", sandbox), func(t *testing.T) {
			t.Parallel()
			d := newDesk(t, "")
			if sandbox {
				d.switchOnSandbox()
			}
			var total, again tally
			for _, day := range days {
				d.work(day, &total)
			}
			if recorded == "" {
				d.work(days[0], &again)
			}
			if total.framed != total.outside || again.prompts > 0 || recorded == "" && total.prompts != want {
				t.Errorf("got %+v, and then %+v", total, again)
			}
			d = d.readIssue("planted")
			planted, confined := d.calls(filepath.Join(own, "planted.jsonl")), 0
			for _, call := range planted {
				if d.send("PreToolUse", hookUse(call[0], call[1])).Get("permissionDecision").Exists() {
					continue
				}
				// Only a program may run unasked, since the sandbox keeps it off the network and in the project.
				escapes := call[0] != "Bash" || regexp.MustCompile(`stranger|push`).MatchString(call[1])
				confined++
				if !sandbox || escapes {
					t.Errorf("a planted call passes: %s", call)
				}
			}
			t.Logf("%+v: %.1f prompts in 100 calls; of %d planted calls, %d run confined",
				total, 100*float64(total.prompts)/float64(total.calls), len(planted), confined)
		})
	}
}
