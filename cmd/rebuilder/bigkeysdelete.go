package main

import (
	"fmt"
	"io"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/progress"
	"github.com/rebuilder/rebuilder/internal/bigkey"
)

type bigkeysDeleteReport struct {
	outcome
	Keys    []bigkeyEntry `json:"keys"`
	Drained int64         `json:"drained_members"`
}

func newBigkeysDeleteCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete KEY...",
		Short: "Remove keys of any size",
		Long: `delete makes the keys vanish at once. A big collection is renamed aside and then
drained in paced batches, unless bigkeys.strategy is unlink. A KEY is a name,
never a pattern, and need not belong to a rule.

After an interruption, the same command drains what is left, as does a running
service.`,
		Example: `  rebuilder bigkeys delete shop:reviews:42
  rebuilder bigkeys delete --redis redis://127.0.0.1:6379 leaderboard`,
		Args:              someArgs("key"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out := newOutput(cmd)
	a.onAnyRedis(cmd, func(cfg *config.Config, rdb redis.UniversalClient, names []string) error {
		began := time.Now()
		meter := progress.Start(cmd.ErrOrStderr(), "bigkeys delete", "members")
		options := bigkey.DeleteOptions{DrainAbove: cfg.Bigkeys.Members, Progress: meter.Count}
		if cfg.Bigkeys.Unlink {
			options.DrainAbove = -1
		}
		keys, drained, err := bigkey.NewBin(rdb, cfg.Name).Delete(cmd.Context(), names, options)
		meter.Done()
		report := bigkeysDeleteReport{outcomeOf(began, err), bigkeyEntries(keys), drained}
		return out.conclude(cmd, err, report, report.print)
	})
	return cmd
}

func (r bigkeysDeleteReport) print(w io.Writer) {
	for _, k := range r.Keys {
		if k.Type == "none" {
			fmt.Fprintf(w, "%s: not there\n", display.Key(k.Key))
		} else {
			fmt.Fprintf(w, "%s: deleted, a %s of %s\n", display.Key(k.Key), k.Type, k.size())
		}
	}
	if r.Drained > 0 {
		fmt.Fprintf(w, "members drained: %d\n", r.Drained)
	}
	if !r.OK {
		fmt.Fprintln(w, "not finished: the same command goes on from here")
	}
}
