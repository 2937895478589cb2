package main

import (
	"github.com/spf13/cobra"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/explain"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/service"
)

func newExplainCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain KEY",
		Short: "Show a key's rule, and its cached value beside the true one",
		Long: `explain shows the rule that owns a key, the SQL for its rows, the value in Redis
beside the one that MySQL gives, and its TTL, lock and bloom filter answer. It
writes nothing, and it prints row data. A rule's loader is called once. Give a
Java key by its text.

It exits 1 if the key is wrong, it belongs to no rule, or its loader fails.`,
		Example:           `  rebuilder explain shop:product:42`,
		Args:              oneArg("key", "quote a key that has spaces"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out := newOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := a.loadAll(cmd)
		if err != nil {
			return err
		}
		return withParts(cmd, cfg, func(p *service.Parts) error {
			report, err := explain.Key(cmd.Context(), p.Plan, p.Worker, p.Redis, args[0])
			if err != nil {
				return err
			}
			return out.judge(cmd, report.OK, report, report.Print)
		})
	}
	return cmd
}
