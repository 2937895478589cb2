package state

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/outage"
)

// Rule is the state of one rule. It is one hash, so Redis keeps or loses it whole.
type Rule struct {
	// Version is the one that this process has.
	Version Version
	// Pattern matches the keys that this version would rebuild. It is set before Register, which stores it.
	Pattern string
	// LooksUp says that it finds some keys by a query. It is set before any mark is recorded.
	LooksUp bool

	store     *Store
	name, key string
	// registered is set by Register. From then on, this process restores a hash that Redis has lost.
	registered, rebuilds atomic.Bool
	woken                atomic.Bool
	// adopted is the stored fingerprint, from when that last stood for Version.
	adopted atomic.Pointer[Fingerprint]
	// last is the hash as this process last saw it.
	last atomic.Pointer[snapshot]
	// turn is held for each single change of the hash.
	turn chan struct{}
}

// Rule opens the state of a rule, as seen by a process that has this version of it.
func (s *Store) Rule(name string, version Version) *Rule {
	return &Rule{Version: version, store: s, name: name, key: keyspace.RuleState(s.name, name), turn: make(chan struct{}, 1)}
}

// Fingerprint returns the one under which this process works.
func (r *Rule) Fingerprint() Fingerprint { return *cmp.Or(r.adopted.Load(), &r.Version.Text) }

// JobName names the lock of the job that answers one kind of request.
func (r *Rule) JobName(kind Kind) string { return r.key + ":" + string(kind) }

// IsCurrent reports whether this process has the version of the rule that the deployment has settled on.
func (r *Rule) IsCurrent(s Status) bool {
	return s.Registered && s.Fingerprint.Identity == r.Fingerprint().Identity
}

// Wake tells the receiver of [Store.Woken] to look at the rule. A call that stores a request does so itself.
func (r *Rule) Wake() { r.store.wake([]*Rule{r}) }

// TakeWoken reports whether Wake was called since the last time that it did.
func (r *Rule) TakeWoken() bool { return r.woken.Swap(false) }

func (s *Store) wake(rules []*Rule) {
	for _, r := range rules {
		r.woken.Store(true)
	}
	if len(rules) > 0 {
		outage.Signal(s.woken)
	}
}

// Status reads the rule's state.
func (r *Rule) Status(ctx context.Context) (Status, error) {
	statuses, errs := r.store.update(ctx, change{rule: r})
	return statuses[0], errs[0]
}

// Poll returns the state of several rules, and the error of each. It reads only those that this process has not seen after a time.
func (s *Store) Poll(ctx context.Context, rules []*Rule, after time.Time) ([]Status, []error) {
	statuses, errs := make([]Status, len(rules)), make([]error, len(rules))
	var (
		reads  []change
		places []int
	)
	for i, r := range rules {
		if last := r.last.Load(); last != nil && last.asked.After(after) {
			statuses[i] = decodeStatus(last.fields, last.at)
		} else {
			reads, places = append(reads, change{rule: r}), append(places, i)
		}
	}
	read, failed := s.update(ctx, reads...)
	for at, i := range places {
		statuses[i], errs[i] = read[at], failed[at]
	}
	return statuses, errs
}

// Touch marks the rules' hashes as used, which our other commands do not, so that eviction takes them last. It is only a hint.
func (s *Store) Touch(ctx context.Context, rules []*Rule) {
	pipe := s.rdb.Pipeline()
	for chunk := range slices.Chunk(rules, s.Shards.PerCommand(ctx, 1000)) {
		var keys []string
		for _, r := range chunk {
			keys = append(keys, r.key)
		}
		pipe.Touch(ctx, keys...)
	}
	_, _ = pipe.Exec(ctx)
}

// Register makes this version of the rule the current one. The time is MySQL's. It waits out an outage.
// If sweep is set, it is the reason for a sweep that is asked for in the same step.
func (r *Rule) Register(ctx context.Context, rebuilds bool, now time.Time, sweep string) error {
	r.rebuilds.Store(rebuilds)
	register := change{rule: r, creates: true, apply: func(s *Status) {
		s.Pattern = cmp.Or(r.Pattern, s.Pattern)
		if s.register(r.Version, rebuilds, now); sweep != "" {
			s.ask(Sweep, sweep, unknown)
		}
	}}
	err := r.store.Outage.Insist(ctx, func() error { return register.make(ctx) })
	r.registered.Store(err == nil)
	return err
}

// SetBroken records why the rule cannot load, or with "" that it can. A change either way asks for a sweep.
func (r *Rule) SetBroken(ctx context.Context, reason string) error {
	return r.update(ctx, func(s *Status) { s.setBroken(reason) })
}

// Ask stores a request. It waits out an outage.
func (r *Rule) Ask(ctx context.Context, q Request) error {
	return r.store.Outage.Retry(ctx, func() error { return r.AskOnce(ctx, q) })
}

// AskOnce is Ask, and returns the first error.
func (r *Rule) AskOnce(ctx context.Context, q Request) error {
	return r.update(ctx, func(s *Status) { s.submit(q) })
}

// Begin takes up the pending requests of a kind. It returns nil if there are none.
// They stay pending until Finish, so a job that is cut short is run again.
func (r *Rule) Begin(ctx context.Context, kind Kind) (job *Job, err error) {
	token := rand.Text()
	if err := r.update(ctx, func(s *Status) { job = s.begin(kind, token) }); err != nil {
		return nil, err
	}
	return job, nil
}

// Finish answers the job's requests.
func (r *Rule) Finish(ctx context.Context, job *Job) error {
	return r.update(ctx, func(s *Status) { s.finish(job) })
}

// Retire says that this process no longer has the rule. It then does not restore the rule's hash if that goes.
func (r *Rule) Retire() { r.registered.Store(false) }
