//go:build !byaddress

package chaos_test

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func (w *world) named(names ...string) []fault {
	faults := slices.DeleteFunc(w.faults(), func(f fault) bool { return !slices.Contains(names, f.name) })
	require.Len(w.t, faults, len(names))
	return faults
}

// run is a series of rounds, and what they have shown.
type run struct {
	*world
	before                        map[*member]footprint
	struck, rounds, strict, right int
}

func (w *world) beginRun() *run {
	r := &run{world: w, before: map[*member]footprint{}}
	histories := w.redises.histories()
	w.app.advance(w.t, 40)
	w.app.hold()
	w.compare(func() bool { return w.redises.histories() != histories })
	for _, m := range w.choose(func(m *member) bool { return m.veteran }) {
		r.before[m] = w.footprint(m)
	}
	return r
}

// round strikes with faults while the application works. It heals them, holds the application, and compares.
// It returns how long the recovery took.
func (r *run) round(faults []fault) time.Duration {
	slices.SortFunc(faults, func(a, b fault) int { return cmp.Compare(a.target, b.target) })
	var names, due []string
	for _, f := range faults {
		names, due = append(names, f.name), append(due, f.sweeps...)
	}
	r.rounds, r.struck = r.rounds+1, r.struck+len(faults)
	r.t.Logf("%s round %d: %s", time.Now().Format(time.TimeOnly), r.rounds, strings.Join(names, "; "))

	histories, began, earlier := r.redises.histories(), time.Now(), r.processes()
	// A frozen master may be replaced, and on a busy machine so may any.
	lost := func() bool {
		return slices.ContainsFunc(faults, func(f fault) bool { return f.loses }) || r.redises.histories() != histories
	}
	r.app.advance(r.t, 10)
	rodeIn := r.strike(faults)
	healed := time.Now()
	r.app.hold()
	r.redises.awaitWhole(r.t, r.Redis)
	right, since := r.compare(lost)
	r.right += right
	swept := r.sweptSince(began)
	if !lost() {
		r.strict++
		assert.Empty(r.t, needlessSweeps(names, due, swept, r.newReaderReportedFailover(earlier)), "needless sweeps")
		r.checkWitnesses(swept)
	}
	r.t.Logf("    %d keys right %.1f s after the faults ended; %d rules swept", right, since.Sub(healed).Seconds(), len(swept))
	r.prepareNext()
	if len(due) > 0 { // A reader that took over in the next round would read the statement again.
		r.awaitSavedPositions()
	}
	return cmp.Or(rodeIn, since.Sub(healed))
}

const (
	cameBackEmpty  = "came back without rebuilder's keys"
	unseenByReader = "see mysql.on_failover"
)

func (w *world) processes() (all []*rig.Process) {
	for _, m := range w.members {
		all = append(all, m.Process)
	}
	return all
}

// newReaderReportedFailover reports whether a process that was not there earlier has found a failover of which it knows nothing.
func (w *world) newReaderReportedFailover(earlier []*rig.Process) bool {
	return slices.ContainsFunc(w.processes(), func(p *rig.Process) bool {
		return !slices.Contains(earlier, p) && slices.ContainsFunc(strings.Split(p.Log(w.t), "\n"), func(line string) bool {
			return strings.Contains(line, "changes were lost") && strings.Contains(line, unseenByReader)
		})
	})
}

// needlessSweeps returns the sweeps that a round with no loss gave no cause for. Any of them could hide a lost change.
// due names the rules whose tables the round has changed.
func needlessSweeps(faults, due, swept []string, newReader bool) []string {
	// A worker that starts just as a canary has left its master takes that for a loss.
	unseenMigration := slices.Contains(faults, "slots migrate") &&
		(slices.Contains(faults, "worker crashes") || slices.Contains(faults, "worker leaves and joins"))
	// A reader that was frozen through a failover, or started after it, did not see the old primary's last transactions.
	unseenFailover := slices.Contains(faults, "MySQL fails over") && (newReader || slices.Contains(faults, "reader freezes"))
	return slices.DeleteFunc(slices.Clone(swept), func(s string) bool {
		rule, _, _ := strings.Cut(s, ":")
		return slices.Contains(due, rule) || unseenMigration && strings.HasSuffix(s, cameBackEmpty) || unseenFailover && strings.HasSuffix(s, unseenByReader)
	})
}

// strike returns once the faults are healed. For a lone one that must be ridden out, it says how long that took.
func (r *run) strike(faults []fault) (rodeIn time.Duration) {
	var heals []func()
	var longest time.Duration
	for _, f := range faults {
		heals, longest = append(heals, f.strike(r.world)), max(longest, f.longest)
	}
	if struck := time.Now(); len(faults) == 1 && faults[0].ridden {
		r.CatchUp(r.t)
		rodeIn = time.Since(struck)
	} else {
		time.Sleep(time.Duration(float64(longest) * (0.1 + 0.9*r.random.Float64())))
	}
	r.random.Shuffle(len(heals), func(i, j int) { heals[i], heals[j] = heals[j], heals[i] })
	for _, heal := range heals {
		heal()
	}
	return rodeIn
}

func (w *world) sweptSince(began time.Time) (swept []string) {
	for _, rule := range w.Config.RuleNames(w.t) {
		if sweep := w.State(w.t, rule).Jobs[state.Sweep]; sweep.BegunAt.After(began) {
			swept = append(swept, rule+": "+sweep.Reason)
		}
	}
	return swept
}

// prepareNext readies the deployment for the next round.
func (r *run) prepareNext() {
	r.witnesses = nil
	if r.evicted {
		result := r.Run(r.t, append([]string{"backfill"}, r.alwaysRules()...)...)
		require.Zero(r.t, result.Code, result.Stderr)
		r.evicted = false
	}
	r.awaitMembers()
	r.awaitStandbys() // A reader that has lost its turn in a failover reports the gap too, before it stands by.
	r.CatchUp(r.t)
	r.awaitRechecks() // After a MySQL failover they come late, and may repeat a sweep.
	r.Settle(r.t)
}

func (w *world) alwaysRules() (names []string) {
	var rules []struct{ Name, Rebuild string }
	require.NoError(w.t, yaml.Unmarshal([]byte(w.Config.Rules), &rules))
	for _, rule := range rules {
		if rule.Rebuild == "always" {
			names = append(names, rule.Name)
		}
	}
	return names
}

func (r *run) end() {
	// The last round may have emptied Redis, and the last comparison must have keys to compare.
	testenv.Eventually(r.t, "the application to fill the cache", func() bool {
		if r.verdict().right > 2*window {
			return true
		}
		r.app.advance(r.t, 10)
		r.app.hold()
		r.CatchUp(r.t)
		return false
	})
	r.awaitNoLeftovers()
	right, _ := r.compare(func() bool { return false })
	r.redises.checkNothingDenied(r.t)
	r.checkGrowth(r.before)
	r.t.Logf("%d faults in %d rounds, %d of them with no writes lost; %d commits; %d keys compared and right",
		r.struck, r.rounds, r.strict, r.app.commits.Load(), r.right+right)
}
