package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/service"
)

func newTraceCommand() *cobra.Command {
	return newGroupCommand("trace", "Tie a model's reasoning to the calls that it rests on",
		newObserveCommand(), newExportCommand(), newCheckCommand())
}

// namedContext returns the context that a trace command must be given.
func namedContext(flag string) (string, error) {
	name := cmp.Or(flag, os.Getenv(contextEnv))
	if name == "" {
		return "", usageError("give --context, or set %s", contextEnv)
	}
	return name, nil
}

func newObserveCommand() *cobra.Command {
	var o host.Observation
	cmd := &cobra.Command{
		Use:     "observe --context NAME [--cite CALL]... TEXT",
		Short:   "Record one step; the host attaches its sources",
		Long:    `Record one step; the host attaches its sources. A TEXT of "-" is read from stdin.`,
		Example: `  quarantine trace observe --context research "The report says that sales fell."`,
		Args:    argsBetween(1, 1),
	}
	cmd.Flags().StringVar(&o.Context, "context", "",
		"the `name` of the model's conversation (default: $"+contextEnv+")")
	cmd.Flags().StringArrayVar(&o.Cites, "cite", nil,
		"a `call` that the step rests on; it is checked, and narrows nothing")
	addTextFlag(cmd, &o.Kind, "kind", "the step's `kind`: thought (the default), action or observation")
	complete(cmd, "kind", string(clearance.Thought), string(clearance.Act), string(clearance.Observation))
	asJSON := addJSONFlag(cmd)
	cmd.RunE = withService(func(ctx context.Context, c *service.Client, args []string) (err error) {
		if o.Context, err = namedContext(o.Context); err != nil {
			return err
		}
		o.Text = args[0]
		if o.Text == "-" {
			text, err := readInput(nil)
			if err != nil {
				return err
			}
			o.Text = string(text)
		}
		receipt, err := service.Observe.Call(ctx, c, o)
		if err == nil && *asJSON {
			return printJSON(receipt)
		}
		return done(err, fmt.Sprintf("Recorded as record %d.", receipt.Seq))
	})
	return cmd
}

// addAllowFlags adds the flags that say how tainted a step may be and still be kept.
func addAllowFlags(cmd *cobra.Command, allow *clearance.Taint) {
	*allow = clearance.Trusted
	cmd.Flags().Func("allow",
		"the worst `taint` to keep: trusted (the default), bounded, untrusted or unknown", allow.Set)
	complete(cmd, "allow",
		string(clearance.Trusted), string(clearance.Bounded), string(clearance.Untrusted), string(clearance.Unknown))
	cmd.Flags().BoolFunc("all", "keep every step", func(value string) error {
		if value == "true" {
			*allow = clearance.Unknown
		}
		return nil
	})
}

type chatMessage struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

type chat struct {
	Messages []chatMessage `json:"messages"`
}

func newExportCommand() *cobra.Command {
	var names []string
	var allow clearance.Taint
	cmd := &cobra.Command{
		Use:   "export --context NAME...",
		Short: "Print a context's steps as JSON lines, each with its sources and its taint as of now",
		Example: `  quarantine trace export --context research --all
  quarantine trace export --context monday --context tuesday --allow bounded --format chat`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().StringArrayVar(&names, "context", nil, "the `name` of a context (default: $"+contextEnv+")")
	addAllowFlags(cmd, &allow)
	format := cmd.Flags().String("format", "steps",
		"steps, or chat: one conversation to a line for fine-tuning, cut before its first step that is not allowed")
	complete(cmd, "format", "steps", "chat")
	cmd.Flags().Bool("json", true, "it always prints JSON")
	cmd.Flags().Lookup("json").Hidden = true
	cmd.RunE = withService(func(ctx context.Context, c *service.Client, _ []string) error {
		if *format != "steps" && *format != "chat" {
			return usageError("--format must be steps or chat")
		}
		if names == nil {
			name, err := namedContext("")
			if err != nil {
				return err
			}
			names = []string{name}
		}
		e := export{out: bufio.NewWriter(os.Stdout), allow: allow, chat: *format == "chat", left: map[string]int{}}
		for _, name := range names {
			if err := e.context(ctx, c, name); err != nil {
				return err
			}
		}
		defer e.report()
		return e.out.Flush()
	})
	return cmd
}

type export struct {
	out   *bufio.Writer
	allow clearance.Taint
	chat  bool
	left  map[string]int // the steps left out, by why
}

const afterCut = "after a cut"

func (e *export) context(ctx context.Context, c *service.Client, name string) error {
	var conversation chat
	var reset uint64
	cut := false
	end := func() (err error) {
		if conversation.Messages != nil {
			err = writeJSON(e.out, conversation)
		}
		conversation = chat{}
		cut = false
		return err
	}
	query := host.TraceQuery{Context: name, Allow: e.allow, NoSources: e.chat}
	err := service.Trace.Each(ctx, c, query, func(s host.TraceStep) error {
		if s.Reset != reset {
			reset = s.Reset
			if err := end(); err != nil {
				return err
			}
		}
		switch {
		case !s.Taint.Within(e.allow):
			e.left[string(s.Taint)]++
			cut = true
		case !e.chat:
			return writeJSON(e.out, s)
		case cut:
			e.left[afterCut]++
		case s.Kind == clearance.Observation:
			conversation.Messages = append(conversation.Messages, chatMessage{"user", s.Text})
		default:
			conversation.Messages = append(conversation.Messages, chatMessage{"assistant", s.Text})
		}
		return nil
	})
	if err != nil {
		return err
	}
	return end()
}

func (e *export) report() {
	var reasons []string
	total := 0
	for _, why := range []struct{ name, detail string }{
		{string(clearance.Bounded), " (values that a stranger chose had been seen)"},
		{string(clearance.Untrusted), " (untrusted or revoked text had been seen)"},
		{string(clearance.Unknown), " (not all that had been seen is on record)"},
		{afterCut, ""},
	} {
		if n := e.left[why.name]; n > 0 {
			reasons = append(reasons, fmt.Sprintf("%d %s%s", n, why.name, why.detail))
			total += n
		}
	}
	if total > 0 {
		fmt.Fprintf(os.Stderr, "Left out %s: %s. Use --allow or --all to keep more.\n",
			plural(total, "step"), strings.Join(reasons, ", "))
	}
}
