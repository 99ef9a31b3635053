package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/guests"
	"quarantine.example/quarantine/host"
)

func newRunCommand() *cobra.Command {
	var pairs []string
	cmd := &cobra.Command{
		Use:   "run GUEST [--arg K=V]... [FILE]",
		Short: "Run a guest in the sandbox, and print its output",
		Long: "GUEST is a name from the policy, the path of a .wasm file, or one of: " +
			strings.Join(guests.Names(), ", ") + ". Nothing is recorded.",
		Example: `  quarantine run jq --arg query='.items | length' result.json
  echo hello | quarantine run ./shout.wasm`,
		Args: argsBetween(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			named := map[string]string{}
			for _, pair := range pairs {
				key, value, ok := strings.Cut(pair, "=")
				if !ok {
					return usageError("write --arg %s as KEY=VALUE", pair)
				}
				named[key] = value
			}
			guestArgs, err := json.Marshal(named, json.Deterministic(true))
			if err != nil {
				return usageError("an --arg is not valid UTF-8")
			}
			input, err := readInput(args[1:])
			if err != nil {
				return err
			}
			result, err := host.RunGuest(cmd.Context(), host.Options{}, args[0], input, guestArgs)
			if len(result.Stderr) > 0 {
				fmt.Fprintln(os.Stderr, strings.TrimSuffix(framing.Visible(result.Stderr), "\n"))
			}
			if err != nil {
				return err
			}
			return printText(string(result.Output))
		},
	}
	cmd.Flags().StringArrayVar(&pairs, "arg", nil, "an argument for the guest, as `KEY=VALUE`")
	return cmd
}

func newGuestCommand() *cobra.Command {
	return newGroupCommand("guest", "Write a guest of your own", &cobra.Command{
		Use:     "new NAME",
		Short:   "Write a small Go module, with a test, into the folder NAME",
		Example: "  quarantine guest new shout",
		Args:    argsBetween(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir, name := args[0], filepath.Base(args[0])
			if err := guests.Scaffold(dir, name); err != nil {
				return err
			}
			fmt.Printf("Wrote %s. In that folder, test it, build it and run it:\n\n"+
				"  go test\n  %s\n  echo hello | quarantine run ./%s.wasm\n",
				framing.Line(dir, 200), guests.BuildCommand(name), name)
			return nil
		},
	})
}
