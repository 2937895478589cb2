package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/audit"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/connect"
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
		cfg, err := a.auditConfig(cmd, *url)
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
		if err := out.print(cmd, report, report.Print); err != nil || report.OK {
			return err
		}
		return errFound
	}
	return cmd
}

func (a *app) auditConfig(cmd *cobra.Command, url string) (cfg *config.Config, err error) {
	cfg = config.Default()
	if given := cmd.Flags().Changed; given("config") || !given("redis") {
		if _, err := os.Stat(a.configPath); !given("config") && errors.Is(err, os.ErrNotExist) {
			return nil, usageErrorf("there is no %s here: give --redis URL, or --config FILE", a.configPath)
		}
		if cfg, err = a.load(cmd, config.WithoutMySQL, config.WithoutRules); err != nil || !given("redis") {
			return cfg, err
		}
	}
	cfg.Redis.Sentinel = nil
	if err := cfg.SetRedisURL(url); err != nil {
		return nil, usageError{err}
	}
	return cfg, nil
}

func runAudit(cmd *cobra.Command, cfg *config.Config) (*audit.Report, error) {
	ctx := cmd.Context()
	options := audit.Options{
		BigString: int64(cfg.Bigkeys.StringBytes), BigCollection: int64(cfg.Bigkeys.Members), Rate: cfg.Limits.BackgroundRate,
	}
	unbound := bindAuditRules(ctx, cfg, &options)
	if problems, ok := errors.AsType[rebuild.Problems](unbound); ok {
		return nil, cfg.Place(problems)
	}
	rdb, err := connectToWholeRedis(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", connect.RedisName(cfg), err)
	}
	defer rdb.Close() //nolint:errcheck // Nothing was written.
	meter := progress.Start(cmd.ErrOrStderr(), progress.Options{Label: "audit"})
	defer meter.Done()
	options.Progress = func(done, total int64) {
		meter.SetTotal(total, true)
		meter.Set(done)
	}
	report, err := audit.Run(ctx, rdb, options)
	if err == nil && unbound != nil {
		reason := fmt.Sprintf("which keys the rules own (%v)", schema.Redact(unbound))
		report.Skipped = append(report.Skipped, audit.Skip{Reason: reason, Checks: []audit.Check{}})
	}
	return report, err
}

// bindAuditRules asks MySQL for the column types, which decide what a rule owns.
func bindAuditRules(ctx context.Context, cfg *config.Config, options *audit.Options) error {
	if len(cfg.Rules) == 0 {
		return nil
	}
	if !cfg.HasMySQL() {
		return errors.New("the config names no MySQL")
	}
	db, err := schema.Open(connect.MySQL(cfg))
	if err != nil {
		return err
	}
	defer db.Close()
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	plan, err := rebuild.Compile(ctx, db, cfg.MySQL.Database, cfg.Rules)
	if err != nil {
		return fmt.Errorf("%s: %w", connect.MySQLName(cfg), err)
	}
	options.Owner = plan.Owner
	for _, rule := range cfg.Rules {
		if rule.TTL == rebuild.Off {
			options.Lasting = append(options.Lasting, rule.Name)
		}
	}
	return nil
}

// connectToWholeRedis takes one node of a cluster to mean the cluster, since a
// scan of that node alone would pass for complete.
func connectToWholeRedis(ctx context.Context, cfg *config.Config) (redis.UniversalClient, error) {
	rdb := connect.Redis(cfg)
	if err := rdb.Ping(ctx).Err(); err != nil && !redis.IsPermissionError(err) {
		return nil, errors.Join(err, rdb.Close())
	}
	if cfg.Redis.Cluster || len(rdb.ClusterSlots(ctx).Val()) == 0 {
		return rdb, nil
	}
	cfg.Redis.Cluster = true
	return connect.Redis(cfg), rdb.Close()
}
