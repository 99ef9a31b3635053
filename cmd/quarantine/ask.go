package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/service"
)

func newAskCommand() *cobra.Command {
	var who callerFlags
	var request host.AskRequest
	var schema string
	cmd := &cobra.Command{
		Use:   "ask HANDLE --question TEXT --schema JSON [flags]",
		Short: "Ask the quarantined model about withheld text, and print its answer",
		Example: `  quarantine ask qh_… --context bot --question "Is it urgent?" --schema '{"type":"boolean"}'
  quarantine ask qh_… --context bot --each '.[] | .title' --question "Which component?" \
    --schema '{"enum":["api","ui"]}'`,
		Args: argsBetween(1, 1),
	}
	who.add(cmd)
	cmd.Flags().StringVar(&request.Question, "question", "", "what to ask, as `text`")
	cmd.Flags().StringVar(&schema, "schema", "", "the answer's bounded type, as a `JSON` Schema")
	cmd.Flags().StringVar(&request.Each, "each", "", "a jq `query`; each item that it gives is asked about alone")
	asJSON := addJSONFlag(cmd)
	cmd.RunE = withService(func(ctx context.Context, c *service.Client, args []string) (err error) {
		if request.Question == "" || schema == "" {
			return usageError("give both --question and --schema")
		}
		if request.Caller, err = who.caller(); err != nil {
			return err
		}
		request.Handle, request.Schema = args[0], []byte(schema)
		answer, err := service.Ask.Call(withProgressLine(ctx), c, request)
		if err != nil {
			return err
		}
		if err := printAdmitted(answer, *asJSON); err != nil || !answer.IsError() {
			return err
		}
		return errors.New("there is no answer; the output says why")
	})
	return cmd
}

// withProgressLine counts the model's answers on stderr, if that is a terminal.
func withProgressLine(ctx context.Context) context.Context {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return ctx
	}
	return host.WithProgress(ctx, func(done, total int) {
		line := fmt.Sprintf("Asked %d of %d", done, total)
		if done == total {
			line = fmt.Sprintf("%*s", len(line), "")
		}
		fmt.Fprint(os.Stderr, line+"\r")
	})
}
