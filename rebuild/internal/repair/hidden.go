package repair

import (
	"context"
	"fmt"
	"slices"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// placeOf reports false if the rule no longer has the table's server.
func placeOf(rule *plan.Rule, t state.HiddenTable) (place plan.Place, ok bool) {
	place.Table = cdc.Table{Database: t.Database, Name: t.Name}
	at := slices.IndexFunc(rule.Servers, func(s plan.Server) bool { return s.ID == t.Server })
	if at >= 0 {
		place.Server = rule.Servers[at].Name
	}
	return place, at >= 0
}

// revealHidden forgets the stored hidden tables that no longer are. One that can be read now joins the rule with a sweep.
func (j *Jobs) revealHidden(ctx context.Context, tables []state.HiddenTable) error {
	byServer := map[string][]cdc.Table{}
	for _, t := range tables {
		if place, ok := placeOf(j.rule(), t); ok {
			byServer[place.Server] = append(byServer[place.Server], place.Table)
		}
	}
	for server, on := range byServer {
		j.DB.Reread(ctx, server, on)
	}
	rule := j.rule()
	if j.DB.Unsettled(rule) { // A server may not have answered.
		return nil
	}
	revealed, _ := plan.Divide(tables, func(t state.HiddenTable) bool { place, ok := placeOf(rule, t); return !ok || !rule.Hides(place) })
	for _, t := range revealed {
		place, _ := placeOf(rule, t)
		for _, q := range rule.Revealed(place) {
			if err := j.Stored.Ask(ctx, state.Request{Kind: state.Sweep, Reason: q.Reason, Scope: q.Scope}); err != nil {
				return err
			}
		}
	}
	return j.Stored.ForgetHidden(ctx, revealed)
}

// needNoneHidden keeps a filter from being built that would deny the rows of a hidden table.
func (j *Jobs) needNoneHidden(s state.Status) error {
	if len(s.Hidden) == 0 {
		return nil
	}
	place, _ := placeOf(j.rule(), s.Hidden[0])
	return fmt.Errorf("%s matches the rule, and this user may not read it; %s", place, plan.GrantFix)
}
