package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// takes accepts from least to most arguments, and otherwise shows how the command is written.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing; write it as: %s", cmd.UseLine())
		case len(args) > most:
			return fmt.Errorf("there are too many arguments; quote any that holds a space, and write it as: %s", cmd.UseLine())
		}
		return nil
	}
}

func newGroupCommand(use, short string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short}
	cmd.AddCommand(subcommands...)
	makeGroup(cmd)
	return cmd
}

// makeGroup has a command that only has subcommands show an example of each, and refuse any other word.
func makeGroup(cmd *cobra.Command) {
	var examples []string
	for _, sub := range cmd.Commands() {
		first, _, _ := strings.Cut(sub.Example, "\n")
		examples = append(examples, first)
	}
	cmd.Example, cmd.Args = strings.Join(examples, "\n"), cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
}
