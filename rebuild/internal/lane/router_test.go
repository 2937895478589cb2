package lane

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/state"
	_ "github.com/rebuilder/rebuilder/internal/testenv/oneproc" // the race detector needs it
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/plantest"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// fixture is a router whose rules are on tables of their own, with writers that only record.
type fixture struct {
	*Router
	plan    *plan.Plan
	settled time.Time
	began   time.Time
	// write, if set, stands for the writing of work, and stateErr for the storing of a rule's report.
	write    func(work *plan.Work, p write.Pass) error
	stateErr func(rule string) error
	rules    map[*state.Rule]string
	// confirming, if set, has every key stand for a pattern too, and is how long the index takes to be confirmed.
	confirming time.Duration
	// exact, if set, says whether a row's fence was.
	exact func(row string) bool
	// run is that of the batches.
	run     uint64
	rereads atomic.Int32

	mu     sync.Mutex
	events []string
}

func (f *fixture) Plan() *plan.Plan                            { return f.plan }
func (f *fixture) Servers() []plan.Server                      { return []plan.Server{{}} }
func (f *fixture) Reread(context.Context, string, []cdc.Table) { f.rereads.Add(1) }
func (f *fixture) Follow(string, string) error                 { return nil }
func (f *fixture) Settled(*plan.Rule) time.Time                { return f.settled }
func (f *fixture) TakeTally() (dirty, found int64)             { return 0, 0 }

func (f *fixture) record(event ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.events = append(f.events, strings.TrimSpace(fmt.Sprintln(append([]any{time.Since(f.began)}, event...)...)))
}

func (f *fixture) Record(_ context.Context, reports []state.Report) []error {
	errs := make([]error, len(reports))
	for i, r := range reports {
		if errs[i] = f.stateErr(f.rules[r.Rule]); errs[i] != nil {
			continue
		}
		for _, q := range r.Requests {
			f.record(q.Kind, f.rules[r.Rule], "from", q.From.Sub(f.began), q.Trouble.Problem)
		}
		for _, m := range r.Marks {
			f.record("mark", f.rules[r.Rule], m.Since.Sub(f.began), m.Time.Sub(f.began))
		}
	}
	return errs
}

type writer struct{ *fixture }

func (w writer) Apply(_ context.Context, work *plan.Work, p write.Pass, handle func([]string, bool) error) error {
	if err := w.write(work, p); err != nil {
		return err
	}
	p.Progress.Add(0, len(work.Keys), 0)
	w.record(map[bool]string{false: "", true: "again "}[p.Revoked] + strings.Join(plan.Names(work.Keys), ","))
	if w.confirming == 0 {
		return nil
	}
	return handle(plan.Names(work.Keys), false)
}

func (w writer) Spare(_ context.Context, receipts []*write.Receipts) {
	w.record("spare", len(receipts))
}

// follow runs a test with a rule, named a, b and so on, for each recheck, and returns what happened within an hour.
func follow(t *testing.T, rechecks []time.Duration, test func(*fixture)) (events []string) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{
			began: time.Now(), rules: map[*state.Rule]string{},
			write: func(*plan.Work, write.Pass) error { return nil }, stateErr: func(string) error { return nil },
		}
		log, metrics := slog.New(slog.DiscardHandler), telemetry.NewMetrics(nil)
		var (
			rules []*plan.Rule
			lanes []*Lane
		)
		for i, recheck := range rechecks {
			table := cdc.Table{Database: "shop", Name: string(rune('a' + i))}
			spec := plan.Spec{Table: table.Name, Keys: []string{table.Name + "{id}"}, Rebuild: plan.Cached, Type: plan.JSON, Recheck: recheck}
			rule := plantest.Only(i, spec, &schema.Table{Table: table, Columns: []schema.Column{{Name: "id", DataType: "int"}}})
			stored := &state.Rule{}
			f.rules[stored] = table.Name
			rules, lanes = append(rules, rule), append(lanes, New(writer{f}, stored, metrics.Rule(table.Name, log), index{fixture: f}))
		}
		f.plan = plan.New(rules)
		f.Router = NewRouter(f, f, outage.New("Redis", log), metrics, lanes)
		go func(first *Router) { assert.ErrorIs(t, first.Run(t.Context()), context.Canceled) }(f.Router)
		test(f)
		time.Sleep(time.Hour)
		f.mu.Lock()
		defer f.mu.Unlock()
		events = slices.Clone(f.events)
	})
	return events
}

// send applies a batch that deletes rows such as "a1".
func (f *fixture) send(rows ...string) {
	batch := cdc.Batch{Ack: func() { f.record("ack " + strings.Join(rows, ",")) }, Run: f.run}
	for _, row := range rows {
		batch.Changes = append(batch.Changes, cdc.Change{
			Op: cdc.OpDelete, Table: cdc.Table{Database: "shop", Name: row[:1]}, Columns: []string{"id"}, Before: []cdc.Value{{Kind: cdc.Number, Data: row[1:]}},
			Origin: cdc.Origin{Time: time.Now(), Exact: f.exact != nil && f.exact(row)},
		})
	}
	if err := f.Apply(context.Background(), batch); err != nil {
		f.record(err.Error())
	}
}

func TestABatchIsAcknowledgedAfterItsLastRecheck(t *testing.T) {
	events := follow(t, []time.Duration{time.Minute, time.Second, 0}, func(f *fixture) { f.send("a1", "b1", "c1") })
	require.Len(t, events, 6)
	assert.ElementsMatch(t, []string{"0s a1", "0s b1", "0s c1"}, events[:3])
	assert.Equal(t, []string{"1.1s again b1", "1m0.1s again a1", "1m0.1s ack a1,b1,c1"}, events[3:])
}

func TestDefinitionsAreReadAgainAfterASilenceUnlessTheSourceDoesThat(t *testing.T) {
	for rewatched, want := range map[bool]int32{false: 2, true: 0} {
		follow(t, []time.Duration{0}, func(f *fixture) {
			f.Rewatched = rewatched
			for _, silence := range []time.Duration{0, time.Second, time.Minute} {
				time.Sleep(silence)
				f.send("a1")
			}
			assert.Equal(t, want, f.rereads.Load())
		})
	}
}

func TestRechecksThatAreDueTogetherShareAPass(t *testing.T) {
	assert.Equal(t, []string{"0s a1", "50ms a1,a2", "1.1s again a1,a2", "1.1s ack a1", "1.1s ack a1,a2"}, follow(t, []time.Duration{time.Second}, func(f *fixture) {
		f.send("a1")
		time.Sleep(recheckSlack / 2)
		f.send("a1", "a2")
	}))
}

func TestARecheckIsSparedOnlyBehindAnExactFenceAndWithNoFailoverSince(t *testing.T) {
	for name, c := range map[string]struct {
		inexact string
		// settles is when the last failover is over, counted from the change.
		settles time.Duration
		spared  bool
	}{
		"as a rule":              {"", -time.Second, true},
		"one change is inexact":  {"a2", -time.Second, false},
		"a failover is settling": {"", time.Millisecond, false},
		"a failover follows":     {"", time.Minute, false},
	} {
		events := follow(t, []time.Duration{time.Second}, func(f *fixture) {
			f.exact = func(row string) bool { return row != c.inexact }
			f.write = func(_ *plan.Work, p write.Pass) error {
				if !p.Revoked {
					f.settled = f.began.Add(c.settles)
				}
				return nil
			}
			f.send("a1", "a2")
		})
		assert.Equal(t, c.spared, slices.Contains(events, "1.1s spare 1"), "%s: %q", name, events)
		assert.Equal(t, c.spared, len(events) == 4, "%s: %q", name, events)
	}
}

func TestOneLanesRecheckDoesNotWaitForAnothers(t *testing.T) {
	assert.Equal(t, []string{"0s a1", "0s b1", "2.1s again b1", "2.1s ack b1", "1m0s again a1", "1m0s ack a1"}, follow(t, []time.Duration{time.Second, 2 * time.Second}, func(f *fixture) {
		f.write = func(work *plan.Work, p write.Pass) error {
			if p.Revoked && work.Rule.Index == 0 {
				time.Sleep(time.Until(f.began.Add(time.Minute)))
			}
			return nil
		}
		f.send("a1")
		f.send("b1")
	}))
}

func TestAfterAFailoverARecheckWaitsForOtherProcessesToLeaveTheOldServer(t *testing.T) {
	assert.Equal(t, []string{"0s a1", "7.1s again a1", "7.1s ack a1"}, follow(t, []time.Duration{0}, func(f *fixture) {
		f.settled = time.Now().Add(7 * time.Second)
		f.send("a1")
	}))
}

func TestALoaderThatHangsHoldsTheStreamOnlyForAMoment(t *testing.T) {
	assert.Equal(t, []string{"50ms b1", "50ms ack b1", "1m0s a1", "1m0s ack a1"}, follow(t, []time.Duration{0, 0}, func(f *fixture) {
		f.plan.Rules[0].Loader = &plan.Loader{}
		f.write = func(work *plan.Work, _ write.Pass) error {
			if work.Rule.Loader != nil {
				time.Sleep(time.Minute)
			}
			return nil
		}
		f.send("a1")
		f.send("b1")
	}))
}

func TestTheStreamDoesNotKeepToTheSteadyPaceOfALoader(t *testing.T) {
	rows := make([]string, 2*steadyKeys)
	events := follow(t, []time.Duration{0}, func(f *fixture) {
		f.plan.Rules[0].Loader = &plan.Loader{}
		turn := make(chan struct{}, 1)
		f.write = func(_ *plan.Work, p write.Pass) error {
			if p.Hurried {
				f.record("hurried")
				return nil
			}
			turn <- struct{}{}
			time.Sleep(time.Second / 2)
			<-turn
			return nil
		}
		for batch := range lateRoom / 2 / len(rows) {
			for i := range rows {
				rows[i] = fmt.Sprint("a", batch*len(rows)+i)
			}
			f.send(slices.Clone(rows)...)
		}
		assert.Equal(t, loaderPatience, time.Since(f.began))
	})
	assert.True(t, slices.Contains(events, "50ms hurried"))
	assert.False(t, slices.ContainsFunc(events, func(e string) bool { return strings.Contains(e, errCannotKeepUp.Problem) }))
}
