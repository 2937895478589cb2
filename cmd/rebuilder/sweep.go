package main

import (
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/service"
	"github.com/rebuilder/rebuilder/rebuild"
)

func newSweepCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sweep RULE...",
		Short: "Make every key of a rule dirty",
		Long: `sweep deletes or rebuilds every key that a rule owns, as a change to each row
would, at the pace of limits.background_rate. An always rule's missing keys are
loaded too. If it is interrupted, a running service finishes it.`,
		Example: `  rebuilder sweep user
  rebuilder sweep product page --json`,
		Args: someArgs("rule"),
	}
	out := newOutput(cmd)
	return a.onRules(cmd, func(cfg *config.Config, args []string) error {
		return withParts(cmd, cfg, func(p *service.Parts) error {
			began := time.Now()
			summaries, err := eachRule(cmd, chosenRules(cfg, args), func(rule string, report func(rebuild.Progress)) (rebuild.Summary, error) {
				summary, err := p.Worker.Sweep(cmd.Context(), rule, report)
				summary.Rule = rule // It is unset if the sweep could not begin.
				return summary, err
			})
			return out.conclude(cmd, err, rulesReport[rebuild.Summary]{outcomeOf(began, err), summaries}, func(w io.Writer) { printSummaries(w, summaries) })
		})
	})
}
