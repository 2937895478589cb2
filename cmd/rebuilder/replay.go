package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/kafka"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/connect"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/progress"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/service"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild"
)

type replayFlags struct {
	from, to    string
	deadLetters bool
}

type replayReport struct {
	outcome
	From string `json:"from"`
	To   string `json:"to"`
	rebuild.ReplaySummary
	// Gone describes the part of the range that is no longer kept.
	Gone string `json:"gone,omitempty"`
}

func newReplayCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay --from WHEN [--to WHEN] [RULE...]",
		Short: "Apply past changes again",
		Long: `replay makes dirty the keys of past changes, for the named rules or for all. Values
come from MySQL as it is now, so no old one comes back. It reads Kafka if the
config has it, and otherwise the binlog, and leaves the service's position alone.

WHEN is one of:
  2030-01-31T14:00:00Z  a time; one without a zone is in this machine's
  2h                    a duration ago
  earliest, now         the oldest change kept; the present
  binlog.000042:157     a position in the binlog
  0:1200,1:985          a position in Kafka, as PARTITION:OFFSET

If part of the range is gone, replay applies the rest, names that part and exits 1.`,
		Example: `  rebuilder replay --from 2h
  rebuilder replay --from "2030-01-31 14:00" --to "2030-01-31 14:30" product
  rebuilder replay --from earliest --dead-letters`,
	}
	f := &replayFlags{}
	cmd.Flags().StringVar(&f.from, "from", "", "start at `WHEN`")
	cmd.Flags().StringVar(&f.to, "to", "now", "end at `WHEN`")
	cmd.Flags().BoolVar(&f.deadLetters, "dead-letters", false, "read Kafka's dead-letter topic")
	// These fail only for a flag that does not exist.
	_ = cmd.MarkFlagRequired("from")
	_ = cmd.RegisterFlagCompletionFunc("from", cobra.FixedCompletions([]string{"15m", "2h", "1d", "earliest"}, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("to", cobra.FixedCompletions([]string{"15m", "2h", "1d", "now"}, cobra.ShellCompDirectiveNoFileComp))
	out := newOutput(cmd)
	return a.onRules(cmd, func(cfg *config.Config, args []string) error {
		if f.deadLetters && cfg.Kafka == nil {
			return usageErrorf("--dead-letters reads a Kafka topic, and %s has no kafka", a.configPath)
		}
		return withParts(cmd, cfg, func(p *service.Parts) error { return f.run(cmd, p, args, out) })
	})
}

func (f *replayFlags) run(cmd *cobra.Command, p *service.Parts, rules []string, out *output) error {
	began := time.Now()
	now, err := schema.Now(cmd.Context(), p.DB)
	if err != nil {
		return fmt.Errorf("%s: %w", connect.MySQLName(p.Config), err)
	}
	span, err := parseReplayRange(f.from, f.to, p.Config.Kafka != nil, now.Local())
	if err != nil {
		return usageError{err}
	}
	estimator := progress.NewEstimator(span.to.Time, now)
	deliver := func(ctx context.Context, sink cdc.Sink) error {
		if f.deadLetters {
			return kafka.ReplayDeadLetters(ctx, connect.Kafka(p.Config), span.from, span.to, sink)
		}
		return p.Replay(ctx, span.from, span.to, estimator.Wrap(sink))
	}
	meter := progress.Start(cmd.ErrOrStderr(), "replay", "changes")
	summary, err := p.Worker.Replay(cmd.Context(), rules, deliver, func(at rebuild.Progress) {
		at.Total = estimator.Total()
		meter.Update(at)
	})
	meter.Done()

	report := replayReport{outcome: outcomeOf(began, err), From: pointText(span.from, "earliest"), To: pointText(span.to, "now"), ReplaySummary: summary}
	report.Rules = append([]rebuild.Summary{}, report.Rules...)
	if gone, ok := errors.AsType[*cdc.GoneError](err); ok {
		report.Gone = gone.Missing
		err = fmt.Errorf("%w; the rest was replayed, and rebuilder sweep makes up for that part", err)
	}
	return out.conclude(cmd, err, report, func(w io.Writer) {
		fmt.Fprintf(w, "changes from %s to %s: %d\n", report.From, report.To, report.Changes)
		printSummaries(w, report.Rules)
	})
}
