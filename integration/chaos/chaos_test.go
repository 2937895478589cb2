//go:build !byaddress

package chaos_test

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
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

// writesInRecovery is how long writes go on after a round's faults, at most. A slow machine would never catch up under them.
const writesInRecovery = 5 * time.Second

// run is a series of rounds, and what they have shown.
type run struct {
	*world
	readers     *readers
	stopReading func()
	growth      growth
	sweeps      sweeps
	// evictedKeys are always keys that have been missing since an eviction.
	evictedKeys map[string]bool
	// statedAt is a time after the last statement that called for a sweep.
	statedAt time.Time
	shown    totals
}

func (w *world) beginRun() *run {
	r := &run{world: w, growth: growth{}, sweeps: sweeps{map[string]int{}, map[*rig.Process]int{}}}
	histories := w.redises.histories()
	w.app.advance(w.t, 40)
	w.app.hold()
	r.compare(func() bool { return w.redises.histories() != histories })
	r.sweeps.count(w)
	r.startReaders()
	r.growth.sample(w)
	return r
}

func (r *run) startReaders() {
	var stale atomic.Int64
	r.readers = newReaders(r.world, func(read string) {
		if stale.Add(1) <= 5 {
			r.t.Errorf("stale read at %s", read)
		}
	})
	r.readers.losses.note(strings.Fields(r.redises.histories())...)
	ctx, cancel := context.WithCancel(r.t.Context())
	var reading sync.WaitGroup
	reading.Go(func() { r.readers.run(ctx) })
	r.stopReading = func() {
		cancel()
		reading.Wait()
	}
	r.t.Cleanup(r.stopReading)
}

// totals returns what the run has shown so far.
func (r *run) totals() totals {
	t := r.shown
	t.Commits, t.Reads, t.Sweeps = r.shop.record().commits.Load(), r.readers.counts(), maps.Clone(r.sweeps.reasons)
	return t
}

// round strikes with faults while the application works. It heals them, holds the application, and compares.
// It returns how long the recovery took.
func (r *run) round(faults []fault) time.Duration {
	slices.SortFunc(faults, func(a, b fault) int { return cmp.Compare(a.target, b.target) })
	var names, due []string
	for _, f := range faults {
		names, due = append(names, f.name), append(due, f.sweeps...)
	}
	r.shown.Rounds, r.shown.Faults = r.shown.Rounds+1, r.shown.Faults+int64(len(faults))
	r.t.Logf("%s round %d: %s", time.Now().Format(time.TimeOnly), r.shown.Rounds, strings.Join(names, "; "))

	histories, began, earlier := r.redises.histories(), time.Now(), r.processes()
	// A frozen master may be replaced, and on a busy machine so may any.
	lost := func() bool {
		return slices.ContainsFunc(faults, func(f fault) bool { return f.loses }) || r.redises.histories() != histories
	}
	r.app.advance(r.t, 10)
	if !lost() {
		r.leaveStatementsBehind()
	}
	rodeIn := r.strike(faults)
	healed := time.Now()
	if slices.ContainsFunc(faults, func(f fault) bool { return len(f.sweeps) > 0 && (f.target == ofTables || f.target == ofRules) }) {
		r.statedAt = healed
	}
	// The recovery begins under writes. That of a lone fault is timed, and so is left in peace.
	for len(faults) > 1 && !r.readers.passed(healed) && time.Since(healed) < writesInRecovery {
		time.Sleep(watchPace)
	}
	r.app.hold()
	r.redises.awaitWhole(r.t, r.Redis)
	right, since := r.compare(lost)
	compared := time.Now()
	r.readers.losses.note(strings.Fields(r.redises.histories())...) // That ends the excuse also where no canary shows it.
	r.shown.Compared, r.shown.Recoveries = r.shown.Compared+int64(right), append(r.shown.Recoveries, since.Sub(healed))
	swept := r.sweptSince(began)
	if !lost() {
		r.shown.Strict++
		assert.Empty(r.t, needlessSweeps(names, due, swept, r.newReaderReportedFailover(earlier)), "needless sweeps")
		r.checkWitnesses(swept)
	}
	r.prepareNext()
	if len(due) > 0 { // A reader that took over in the next round would read the statement again.
		r.awaitSavedPositions()
	}
	r.sweeps.count(r.world)
	r.growth.sample(r.world)
	r.t.Logf("    the faults took %.1f s; %d keys right %.1f s later, and complete after %.1f s; %d rules swept; %.1f s to get ready",
		healed.Sub(began).Seconds(), right, since.Sub(healed).Seconds(), compared.Sub(healed).Seconds(), len(swept), time.Since(compared).Seconds())
	so := r.totals()
	r.t.Logf("    so far: %d faults, %s commits, %s checked reads", so.Faults, humanize.Comma(so.Commits), humanize.Comma(so.Reads.Checked))
	return cmp.Or(rodeIn, since.Sub(healed))
}

// leaveStatementsBehind waits until no catch-up can read an earlier round's statement, and sweep for it again.
func (r *run) leaveStatementsBehind() {
	reach := 10*time.Second + plainRecheck
	if r.layout.debezium {
		reach += time.Minute
	}
	if !r.statedAt.IsZero() {
		time.Sleep(time.Until(r.statedAt.Add(reach)))
		testenv.Eventually(r.t, "the watermarks to leave the last statement behind", func() bool { return r.readers.passed(r.statedAt.Add(reach)) })
	}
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
	r.awaitMembers()
	r.awaitStandbys() // A reader that has lost its turn in a failover reports the gap too, before it stands by.
	r.CatchUp(r.t)
	r.awaitRechecks() // After a MySQL failover they come late, and may repeat a sweep.
	r.Settle(r.t)
}

func (r *run) end() totals {
	// The last round may have emptied Redis. The last comparison must have keys to compare, and the readers must have met every rule.
	var unread []string
	awaitNone(r.t, "the application to fill the cache", func() (lacking []string) {
		if lacking, unread = r.readers.unchecked(r.Config.RuleNames(r.t)); r.verdict().right <= 2*window {
			lacking = append(lacking, "enough keys")
		}
		if len(lacking) > 0 {
			r.app.advance(r.t, 10)
			r.app.hold()
			r.CatchUp(r.t)
		}
		return lacking
	})
	r.awaitNoLeftovers()
	right, _ := r.compare(func() bool { return false })
	r.redises.checkNothingDenied(r.t)
	r.shown.Compared, r.shown.Trends = r.shown.Compared+int64(right), r.growth.check(r.world)
	r.stopReading()
	r.sweeps.count(r.world)
	t := r.totals()
	r.t.Logf("%d faults in %d rounds; %d commits; reads: %+v; rules that are only compared after each round: %v; sweeps: %v",
		t.Faults, t.Rounds, t.Commits, t.Reads, unread, t.Sweeps)
	return t
}
