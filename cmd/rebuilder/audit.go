package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/audit"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/progress"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild"
)

func newAuditCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Review any Redis for bigkeys, TTL trouble, poor names and slow commands",
		Long: `audit scans every key at a limited pace, groups the keys by pattern or by the
rule that owns them, and gives advice on what it finds. It writes nothing and
reads no value. It exits 1 if it finds a problem; mere advice leaves that at 0.`,
		Example: `  rebuilder audit --redis redis://127.0.0.1:6379    # needs no config
  rebuilder audit                                   # the config's Redis, with its rules
  rebuilder audit --rate 50000 --json`,
		Args: noArgs,
	}
	url := cmd.Flags().String("redis", "", "audit the Redis at `URL`; a config is then read only if --config is given")
	rate := cmd.Flags().Int("rate", 0, "look at `N` keys a second; 0 lifts the limit (default limits.background_rate, or 5000)")
	out := newOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *rate < 0 {
			return usageErrorf("--rate must be 0 or more")
		}
		cfg, err := a.loadForRedis(cmd, *url)
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("rate") {
			cfg.Limits.BackgroundRate = *rate
		}
		report, err := runAudit(cmd, cfg)
		if err != nil {
			return err
		}
		return out.judge(cmd, report.OK, report, report.Print)
	}
	return cmd
}

func runAudit(cmd *cobra.Command, cfg *config.Config) (*audit.Report, error) {
	ctx := cmd.Context()
	owner, unbound := keyOwner(ctx, cfg)
	if is[config.Mistakes](unbound) {
		return nil, unbound
	}
	options := audit.Options{
		BigString: int64(cfg.Bigkeys.StringBytes), BigCollection: int64(cfg.Bigkeys.Members), Rate: cfg.Limits.BackgroundRate, Owner: owner,
	}
	for _, rule := range cfg.Rules {
		if rule.TTL == rebuild.Off {
			options.Persistent = append(options.Persistent, rule.Name)
		}
	}
	rdb, err := connectToWholeRedis(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer rdb.Close() //nolint:errcheck // Nothing was written.
	meter := progress.Start(cmd.ErrOrStderr(), "audit", "keys")
	defer meter.Done()
	options.Progress = meter.Count
	report, err := audit.Run(ctx, rdb, options)
	if err == nil && unbound != nil {
		reason := fmt.Sprintf("which keys the rules own (%v)", schema.Redact(unbound))
		report.Skipped = append(report.Skipped, audit.Skip{Reason: reason, Checks: []audit.Check{}})
	}
	return report, err
}
