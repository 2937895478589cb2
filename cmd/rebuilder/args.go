package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// noArgs is the Args of a command that takes only flags.
func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes only flags; leave out %q", cmd.Name(), args[0])
	}
	return nil
}

// oneArg is the Args of a command that takes one name. The advice is for those who give more.
func oneArg(noun, advice string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 {
			return fmt.Errorf("%s takes one %s; %s", cmd.Name(), noun, advice)
		}
		return someArgs(noun)(cmd, args)
	}
}

// someArgs is the Args of a command that does too much to do it to everything unasked.
func someArgs(noun string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("%s needs the name of a %s", cmd.Name(), noun)
		}
		return nil
	}
}
