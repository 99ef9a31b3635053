package main

import (
	"context"

	"github.com/spf13/cobra"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/service"
)

func newAdmitCommand() *cobra.Command {
	var who callerFlags
	var request host.AdmitRequest
	cmd := &cobra.Command{
		Use:   "admit [flags] [FILE]",
		Short: "Admit any text, and print what the model would get",
		Example: `  quarantine admit notes.txt
  curl -s https://go.dev | quarantine admit --source web --context research --posture strict`,
		Args: argsBetween(0, 1),
	}
	who.add(cmd)
	cmd.Flags().StringVar(&request.Source, "source", "input",
		"where it came from, as `server` or server/tool; the policy for that name applies")
	cmd.Flags().BoolVar(&request.IsResult, "result", false, "the input is an MCP tool result, as JSON")
	asJSON := addJSONFlag(cmd)
	cmd.RunE = withService(func(ctx context.Context, c *service.Client, args []string) (err error) {
		if request.Caller, err = who.caller(); err != nil {
			return err
		}
		if request.Content, err = readInput(args); err != nil {
			return err
		}
		admitted, err := service.Admit.Call(withProgressLine(ctx), c, request)
		if err != nil {
			return err
		}
		return printAdmitted(admitted, *asJSON)
	})
	return cmd
}

func printAdmitted(a host.Admitted, asJSON bool) error {
	if asJSON {
		return printJSON(a)
	}
	return printText(a.Text() + "\n")
}
