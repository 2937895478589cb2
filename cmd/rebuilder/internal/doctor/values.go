package doctor

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/rebuilder/rebuilder/rebuild"
)

func (c *checker) checkValues(ctx context.Context) ([]Finding, error) {
	if !slices.ContainsFunc(c.cfg.Rules, func(r rebuild.Rule) bool { return r.Rebuild != "" && r.Rebuild != rebuild.Never }) {
		return []Finding{fine("the rules only delete")}, nil
	}
	worker, err := rebuild.NewWorker(rebuild.Options{
		Plan: c.plan, Name: c.cfg.Name, MySQL: c.mysql, Redis: c.rdb,
		Queries: c.cfg.Limits.Queries, BackgroundRate: c.cfg.Limits.BackgroundRate, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, err
	}
	defer worker.Close() //nolint:errcheck // Nothing was written.
	err = worker.CheckExisting(ctx)
	problems, judged := errors.AsType[rebuild.Problems](err)
	if err != nil && !judged {
		return nil, err
	}
	var findings []Finding
	for _, p := range problems {
		findings = append(findings, Finding{
			Severity: Problem, Where: c.cfg.Locate(p.Rule, p.Field), Found: p.Message,
			Follows: "a rebuild would break the readers of those keys, so rebuilder refuses the rule when it first sees it",
		})
	}
	return orFine(findings, "the keys sampled hold what their rules would write"), nil
}
