package state

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/outage"
)

// Rule is the state of one rule. It is one hash, so Redis keeps or loses it whole.
type Rule struct {
	// Fingerprint is that of the version that this process has.
	Fingerprint Fingerprint
	// Pattern matches the keys that this version would rebuild. It is set before Register, which stores it.
	Pattern string

	store     *Store
	name, key string
	// registered is set by Register. From then on, this process restores a hash that Redis has lost.
	registered, rebuilds atomic.Bool
	woken                atomic.Bool
}

// Rule opens the state of a rule, as seen by a process that has this version of it.
func (s *Store) Rule(name string, fingerprint Fingerprint) *Rule {
	return &Rule{Fingerprint: fingerprint, store: s, name: name, key: keyspace.RuleState(s.name, name)}
}

// JobName names the lock of the job that answers one kind of request.
func (r *Rule) JobName(kind Kind) string { return r.key + ":" + string(kind) }

// IsCurrent reports whether this process has the version of the rule that the deployment has settled on.
func (r *Rule) IsCurrent(s Status) bool {
	return s.Registered && s.Fingerprint.Identity == r.Fingerprint.Identity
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

// change is one change of a rule's status. Without apply, it only restores a hash that was lost.
type change struct {
	rule  *Rule
	apply func(*Status)
	// creates says that the rule need not be registered yet.
	creates bool
	// entries are added to the hash's queues.
	entries fields
}

// update makes changes, each atomically, and returns the statuses that they leave.
func (s *Store) update(ctx context.Context, changes ...change) ([]Status, error) {
	keys, statuses := make([]string, len(changes)), make([]Status, len(changes))
	for i, c := range changes {
		keys[i] = c.rule.key
	}
	var asked []*Rule
	restored := make([]bool, len(changes))
	defer func() { s.wake(asked) }()
	err := swap(ctx, s.rdb, keys, func(i int, f fields, now time.Time) (p patch, err error) {
		c, status := changes[i], &statuses[i]
		*status = decodeStatus(f, now)
		lost := !status.Registered && c.rule.registered.Load()
		switch restored[i] = lost; {
		case !lost && c.apply == nil:
			return p, nil
		case !lost && !status.Registered && !c.creates:
			return p, outage.Permanent(ErrMissing)
		}
		p.before = status.encode()
		jobs := maps.Clone(status.Jobs)
		if lost {
			// A request may have gone with it.
			status.register(c.rule.Fingerprint, c.rule.rebuilds.Load(), unknown)
			status.ask(Sweep, lostState, unknown)
		}
		if c.apply != nil {
			c.apply(status)
		}
		status.setWatermark()
		if p.after = status.encode(); len(c.entries) > 0 {
			maps.Copy(p.after, c.entries)
			p.limit = maxFields
		}
		if slices.ContainsFunc(Kinds(), func(k Kind) bool { return status.Jobs[k].Asked && status.Jobs[k] != jobs[k] }) {
			asked = append(asked, c.rule)
		}
		return p, nil
	})
	for i, c := range changes {
		if restored[i] && err == nil {
			s.Log.Warn("Redis has lost the rule's state, as after a flush, an eviction or an empty restart; the rule is swept", "rule", c.rule.name)
		}
	}
	return statuses, err
}

func (r *Rule) update(ctx context.Context, apply func(*Status)) error {
	_, err := r.store.update(ctx, change{rule: r, apply: apply})
	return err
}

// insist is update, and waits out an outage.
func (s *Store) insist(ctx context.Context, changes ...change) error {
	return s.Outage.Retry(ctx, func() error {
		_, err := s.update(ctx, changes...)
		return err
	})
}

// Status reads the rule's state.
func (r *Rule) Status(ctx context.Context) (Status, error) {
	statuses, err := r.store.update(ctx, change{rule: r})
	return statuses[0], err
}

// Poll reads the state of several rules at once. It also marks their keys as
// used, which our other commands do not, so that eviction takes them last.
func (s *Store) Poll(ctx context.Context, rules []*Rule) ([]Status, error) {
	reads := make([]change, len(rules))
	for i, r := range rules {
		reads[i].rule = r
	}
	statuses, err := s.update(ctx, reads...)
	if err != nil {
		return nil, err
	}
	_, err = s.rdb.Pipelined(ctx, func(p redis.Pipeliner) error {
		for _, r := range rules {
			p.Touch(ctx, r.key)
		}
		return nil
	})
	return statuses, err
}

// Register makes this version of the rule the current one. The time is MySQL's. It waits out an outage.
// If sweep is set, it is the reason for a sweep that is asked for in the same step.
func (r *Rule) Register(ctx context.Context, rebuilds bool, now time.Time, sweep string) error {
	r.rebuilds.Store(rebuilds)
	err := r.store.insist(ctx, change{rule: r, creates: true, apply: func(s *Status) {
		s.Pattern = r.Pattern
		if s.register(r.Fingerprint, rebuilds, now); sweep != "" {
			s.ask(Sweep, sweep, unknown)
		}
	}})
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
