package write

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/internal/outage"
	_ "github.com/rebuilder/rebuilder/internal/testenv/oneproc" // the race detector needs it
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
)

// script plays a cache and a loader, and records the calls that they get.
type script struct {
	Cache
	// claim and put give the outcome for each key. Load takes loadTime, and then fails with loadErr or gives rows of each key.
	claim    func(Claim) Outcome
	put      Outcome
	loadTime time.Duration
	findErr  error
	loadErr  func(keys []plan.Key) error
	rows     int
	down     bool
	// giveUp says that the caller's context ends while a Discard is on its way.
	giveUp bool
	cancel context.CancelFunc

	mu    sync.Mutex
	calls []string
}

func (s *script) record(call string, keys ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if call = strings.TrimSpace(call + " " + strings.Join(keys, ",")); len(s.calls) == 0 || s.calls[len(s.calls)-1] != call {
		s.calls = append(s.calls, call)
	}
}

func (s *script) Invalidate(_ context.Context, keys []string) (int, error) {
	s.record("invalidate", keys...)
	return 0, nil
}

func (s *script) Discard(_ context.Context, keys []string) error {
	if s.giveUp {
		s.cancel()
		time.Sleep(time.Second)
	}
	s.record("discard", keys...)
	return nil
}

func (s *script) AddToFilter(_ context.Context, keys []string) error {
	s.record("filter", keys...)
	return nil
}

func (s *script) Claim(_ context.Context, c Claim, keys []string) ([]Outcome, int, error) {
	s.record(string(c.Conflict), keys...)
	return slices.Repeat([]Outcome{s.claim(c)}, len(keys)), 0, nil
}

func (s *script) Renew(context.Context, string, []string) func() { return func() {} }
func (s *script) Release(context.Context, string, []string)      { s.record("release") }

func (s *script) Put(_ context.Context, _ string, values []Value) ([]Outcome, error) {
	for _, v := range values {
		s.record("put", v.Key+"="+strings.Join(v.Items, ""))
	}
	return slices.Repeat([]Outcome{s.put}, len(values)), nil
}

func (s *script) Down(*plan.Rule) bool { return s.down }

func (s *script) JoinedAt(*plan.Rule) time.Time { return time.Time{} }

func (s *script) Enter(context.Context, *plan.Rule, Priority) (func(), error) { return func() {}, nil }

func (s *script) Find(context.Context, *plan.Work, Priority, func(*plan.Work) error) error {
	s.record("find")
	return QueryError{s.findErr}
}

func (s *script) Load(_ context.Context, _ *plan.Rule, keys []plan.Key, _ Reading, visit func(int, []string) error) error {
	time.Sleep(s.loadTime)
	err := s.loadErr(keys)
	for i := 0; i < s.rows*len(keys) && err == nil; i++ {
		err = visit(i%len(keys), []string{"new"})
	}
	return err
}

func newScript() *script {
	return &script{claim: func(Claim) Outcome { return Load }, put: Stored, loadErr: func([]plan.Key) error { return nil }, rows: 1}
}

// play applies work, and returns the calls. "|" stands for the return of Apply.
func (s *script) play(t *testing.T, rebuild string, work *plan.Work, p Pass) string {
	synctest.Test(t, func(t *testing.T) {
		log := slog.New(slog.DiscardHandler)
		path := NewPath(Options{DB: s, Outage: outage.New("Redis", log), Queries: 4, Limits: Limits{100, 100, 100, 100}})
		defer path.Close()
		work.Rule = &plan.Rule{Spec: plan.Spec{Rebuild: rebuild, Type: plan.String}}
		retry := func(ctx context.Context, keys []plan.Key) error {
			if ctx.Err() == nil {
				s.record("retry", plan.Names(keys)...)
			}
			return ctx.Err()
		}
		var ctx context.Context
		ctx, s.cancel = context.WithCancel(t.Context())
		if err := path.Writer(work.Rule, s, s, telemetry.NewMetrics(nil).Rule("item", log), retry).Apply(ctx, work, p, nil); err != nil {
			s.record("error")
		}
		s.record("|")
		time.Sleep(time.Minute)
	})
	return strings.Join(s.calls, "; ")
}

func dirty(names ...string) *plan.Work {
	work := &plan.Work{}
	for _, name := range names {
		work.Add(plan.Key{Name: name, Rows: &plan.Rows{}})
	}
	return work
}

func TestWhatBecomesOfADirtyKey(t *testing.T) {
	failing := func(s *script) { s.loadErr = func([]plan.Key) error { return QueryError{ErrDown} } }
	contested := func(s *script) {
		s.claim = func(c Claim) Outcome { return map[bool]Outcome{false: Busy, true: Load}[c.Conflict == Steal] }
	}
	for name, c := range map[string]struct {
		rebuild string
		pass    Pass
		setUp   func(*script)
		want    string
	}{
		"a rule that only deletes":   {plan.Never, Pass{}, func(*script) {}, "invalidate a; |"},
		"a rebuild":                  {plan.Cached, Pass{}, func(*script) {}, "wait a; put a=new; |"},
		"a key that is not wanted":   {plan.Hot, Pass{}, func(s *script) { s.claim = func(Claim) Outcome { return Deleted } }, "wait a; |"},
		"no row":                     {plan.Cached, Pass{}, func(s *script) { s.rows = 0 }, "wait a; put a=; |"},
		"several rows":               {plan.Cached, Pass{}, func(s *script) { s.rows = 2 }, "wait a; put a=; |"},
		"a lease that was lost":      {plan.Cached, Pass{}, func(s *script) { s.put = Refused }, "wait a; put a=new; release; discard a; |"},
		"a query that fails":         {plan.Cached, Pass{}, failing, "wait a; release; discard a; |"},
		"the same under always":      {plan.Always, Pass{}, failing, "wait a; release; discard a; retry a; |"},
		"a caller that gives up":     {plan.Always, Pass{}, func(s *script) { failing(s); s.giveUp = true }, "wait a; release; error; |; discard a; retry a"},
		"a backfill that fails":      {plan.Always, Pass{Fill: WantAll}, failing, "spare a; release; error; |"},
		"MySQL is down":              {plan.Cached, Pass{}, func(s *script) { s.down = true }, "invalidate a; |"},
		"no time to load":            {plan.Always, Pass{Hurried: true}, func(*script) {}, "invalidate a; retry a; |"},
		"a slow load":                {plan.Cached, Pass{}, func(s *script) { s.loadTime = 2 * rebuildDeadline }, "wait a; discard a; |; put a=new"},
		"the same in a command":      {plan.Always, Pass{Reload: true}, func(s *script) { s.loadTime = 2 * rebuildDeadline }, "wait a; discard a; steal a; put a=new; |"},
		"a command that cannot load": {plan.Always, Pass{Reload: true}, failing, "wait a; release; discard a; steal a; release; retry a; |"},
		"another worker's lock":      {plan.Cached, Pass{}, contested, "wait a; steal a; put a=new; |"},
		"the same at the recheck":    {plan.Cached, Pass{Revoked: true}, contested, "spare a; discard a; |"},
		"a dead process's range":     {plan.Always, Pass{Fill: WantAll, Orphaned: true}, contested, "steal a; put a=new; |"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript()
			c.setUp(s)
			assert.Equal(t, c.want, s.play(t, c.rebuild, dirty("a"), c.pass))
		})
	}
}

func TestARowThatMySQLRefusesCostsOnlyItsOwnKey(t *testing.T) {
	s := newScript()
	s.loadErr = func(keys []plan.Key) error {
		if slices.Contains(plan.Names(keys), "b") {
			return QueryError{&mysql.MySQLError{Number: 1242, SQLState: [5]byte([]byte("21000"))}}
		}
		return nil
	}
	assert.Equal(t, "wait a,b,c; put a=new; put b=; put c=new; |", s.play(t, plan.Cached, dirty("a", "b", "c"), Pass{}))
}

func TestANewKeyIsInTheFilterBeforeItsLockGoes(t *testing.T) {
	work := dirty("a")
	work.Added = []string{"a"}
	assert.Equal(t, "filter a; invalidate a; |", newScript().play(t, plan.Never, work, Pass{}))
}

func TestALookupThatFailsSweepsOnlyIfItAlwaysWillAndTheKnownKeysStillGo(t *testing.T) {
	refusal := func(number uint16, state string) error {
		return &mysql.MySQLError{Number: number, SQLState: [5]byte([]byte(state))}
	}
	for cause, sweeps := range map[error]bool{
		refusal(1242, "21000"): true, refusal(1146, "42S02"): true,
		refusal(1205, "HY000"): false, refusal(1142, "42000"): false, ErrDown: false, context.DeadlineExceeded: false,
	} {
		s, work := newScript(), dirty("a")
		s.findErr, work.Lookups = cause, plan.Tuples{{}}
		want := map[bool]string{true: "find; invalidate a; |", false: "find; invalidate a; error; |"}[sweeps]
		assert.Equal(t, want, s.play(t, plan.Never, work, Pass{Priority: Live}), cause)
		assert.Equal(t, sweeps, len(work.Requests) > 0, cause)
	}
}
