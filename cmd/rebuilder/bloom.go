package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/service"
	"github.com/rebuilder/rebuilder/rebuild"
)

type bloomReport struct {
	outcome
	Rules []filterReport `json:"rules"`
}

type filterReport struct {
	Rule string `json:"rule"`
	bloomsync.Status
}

func newBloomCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "bloom", Short: "Ask, build and inspect the bloom filters"}
	build := &cobra.Command{
		Use:   "build [RULE...]",
		Short: "Build a filter afresh from its table",
		Long: `build makes a new generation of each filter beside the one that answers, and
switches to it, losing no key that is inserted meanwhile. The service does this
by itself when a filter is missing, or spoilt by growth or by deleted rows.`,
		Example: `  rebuilder bloom build product`,
	}
	status := &cobra.Command{
		Use:   "status [RULE...]",
		Short: "Show each filter's size, fill, estimated rate and age",
		Example: `  rebuilder bloom status
  rebuilder bloom status product --json`,
	}
	cmd.AddCommand(newBloomCheckCommand(a), a.reportFilters(build, buildFilters), a.reportFilters(status, nil))
	return cmd
}

// reportFilters makes a command that does some work on filters, or none, and then shows them.
func (a *app) reportFilters(cmd *cobra.Command, work func(*cobra.Command, *rebuild.Worker, []rebuild.Rule) error) *cobra.Command {
	out := newOutput(cmd)
	cmd.ValidArgsFunction = a.completeRules
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, rules, err := a.loadFiltered(cmd, args)
		if err != nil {
			return err
		}
		return withParts(cmd, cfg, func(p *service.Parts) error {
			began, report := time.Now(), bloomReport{}
			if work != nil {
				if err := work(cmd, p.Worker, rules); err != nil {
					return err
				}
			}
			for _, rule := range rules {
				filter, _, _ := p.Worker.Filter(rule.Name)
				status, err := filter.Status(cmd.Context())
				if err != nil {
					return inRule(rule.Name, err)
				}
				report.Rules = append(report.Rules, filterReport{rule.Name, status})
			}
			report.outcome = outcomeOf(began, nil)
			return out.print(cmd, report, report.print)
		})
	}
	return cmd
}

// loadFiltered returns the named rules, which must keep a filter, or with no names all that do.
func (a *app) loadFiltered(cmd *cobra.Command, names []string) (*config.Config, []rebuild.Rule, error) {
	cfg, err := a.loadFor(cmd, names)
	if err != nil {
		return nil, nil, err
	}
	rules, lacksFilter := chosenRules(cfg, names), func(r rebuild.Rule) bool { return r.Bloom == nil }
	if i := slices.IndexFunc(rules, lacksFilter); i >= 0 && len(names) > 0 {
		return nil, nil, usageErrorf("rule %q keeps no filter; give it bloom: true in %s", rules[i].Name, a.configPath)
	}
	if rules = slices.DeleteFunc(rules, lacksFilter); len(rules) == 0 {
		return nil, nil, usageErrorf("no rule keeps a filter; give one bloom: true in %s", a.configPath)
	}
	return cfg, rules, nil
}

func buildFilters(cmd *cobra.Command, worker *rebuild.Worker, rules []rebuild.Rule) error {
	_, err := eachRule(cmd, rules, func(rule string, show func(rebuild.Progress)) (struct{}, error) {
		filter, keys, _ := worker.Filter(rule)
		return struct{}{}, filter.Build(cmd.Context(), countedKeys{keys, show})
	})
	return err
}

// countedKeys shows how far each walk of a table has come.
type countedKeys struct {
	bloomsync.Keys
	show func(rebuild.Progress)
}

func (c countedKeys) Walk(ctx context.Context, visit func(keys []string) error) error {
	total, _ := c.Count(ctx) // Without it, only the bar is missing.
	at := rebuild.Progress{Total: int64(total)}
	return c.Keys.Walk(ctx, func(keys []string) error {
		at.Done += int64(len(keys))
		c.show(at)
		return visit(keys)
	})
}

func (r bloomReport) print(w io.Writer) {
	for _, f := range r.Rules {
		fmt.Fprintf(w, "%s: %s\n", f.Rule, f.condition())
		if f.Generation == "" {
			continue
		}
		fmt.Fprintf(w, "  keys             about %d, sized for %d\n", f.Keys, f.Capacity)
		fmt.Fprintf(w, "  size             %d bytes; shards: %d, of which %d missing\n", f.Bytes, f.Shards, f.MissingShards)
		fmt.Fprintf(w, "  fill             %.1f%%\n", 100*f.Fill)
		fmt.Fprintf(w, "  false positives  about %.3g%%, sized for %.3g%%\n", 100*f.Rate, 100*f.TargetRate)
		fmt.Fprintf(w, "  age              %s\n", max(0, time.Since(f.Built)).Round(time.Second))
	}
}

func (f filterReport) condition() string {
	switch {
	case f.Generation == "" && f.Building:
		return "answers unknown until the build that has begun is done"
	case f.Generation == "":
		return "answers unknown, since it is not built; a running service builds it, as does: rebuilder bloom build"
	case !f.Answering:
		return "answers unknown, since the watermark is old or unknown; see: rebuilder status"
	case f.Building:
		return "answering, while a new generation is built"
	}
	return "answering"
}
