package repair

import (
	"context"
	"fmt"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

func placeOf(t state.HiddenTable) plan.Place {
	return plan.Place{Server: t.Server, Table: cdc.Table{Database: t.Database, Name: t.Name}}
}

// revealHidden forgets the stored hidden tables that no longer are. One that can be read now joins the rule with a sweep.
func (j *Jobs) revealHidden(ctx context.Context, tables []state.HiddenTable) error {
	byServer := map[string][]cdc.Table{}
	for _, t := range tables {
		byServer[t.Server] = append(byServer[t.Server], placeOf(t).Table)
	}
	for _, server := range j.rule().Servers {
		if len(byServer[server.Name]) > 0 {
			j.DB.Reread(ctx, server.Name, byServer[server.Name])
		}
	}
	rule, revealed := j.rule(), state.Hidden{}
	if j.DB.Unsettled(rule) { // A server may not have answered.
		return nil
	}
	for _, t := range tables {
		if rule.Hides(placeOf(t)) {
			continue
		}
		revealed[t] = false
		for _, q := range rule.Revealed(placeOf(t)) {
			if err := j.Stored.Ask(ctx, state.Request{Kind: state.Sweep, Reason: q.Reason, Scope: q.Scope}); err != nil {
				return err
			}
		}
	}
	return j.Stored.SetHidden(ctx, revealed)
}

// forgetHidden is for an operator's sweep, since MySQL does not say whether a table that is hidden still exists.
func (j *Jobs) forgetHidden(ctx context.Context, tables []state.HiddenTable) error {
	forgotten := state.Hidden{}
	for _, t := range tables {
		forgotten[t] = false
	}
	return j.Stored.SetHidden(ctx, forgotten)
}

// needNoneHidden keeps a filter from being built that would deny the rows of a hidden table.
func needNoneHidden(s state.Status) error {
	if len(s.Hidden) > 0 {
		return fmt.Errorf("%s matches the rule, and this user may not read it; %s", placeOf(s.Hidden[0]), plan.GrantFix)
	}
	return nil
}
