package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// argsBetween accepts from least to most arguments, and otherwise shows how the command is written.
func argsBetween(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing; write it as: %s", cmd.UseLine())
		case len(args) > most:
			return fmt.Errorf("there are too many arguments; quote any that holds a space, and write it as: %s",
				cmd.UseLine())
		}
		return nil
	}
}

// swallowedFlag finds a flag that took the next flag as its value, as happens after an empty shell variable.
// The lost flag could be --posture, which would silently weaken the guard.
func swallowedFlag(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if strings.HasPrefix(strings.TrimLeft(f.Value.String(), `["`), "--") {
			err = fmt.Errorf("--%s has no value, and would take the next flag for one; "+
				"give it a value, or leave it out", f.Name)
		}
	})
	return err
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
	cmd.Example = strings.Join(examples, "\n")
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
}
