package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
)

func newSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the config's JSON Schema, for editors",
		Example: `  rebuilder schema > rebuilder.schema.json

  Then begin rebuilder.yaml with this line:
  # yaml-language-server: $schema=rebuilder.schema.json`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), config.Schema())
			return err
		},
	}
}
