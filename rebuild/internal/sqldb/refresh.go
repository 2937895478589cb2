package sqldb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

const (
	// bindTimeout is how long binding one table again may take, and how long one of several servers has to answer at all.
	bindTimeout = 5 * time.Second
	// listTimeout is how long listing a server's tables may take.
	listTimeout = 30 * time.Second
)

// failures has the errors of some servers, by name.
type failures map[string]error

func (f failures) err(ctx context.Context) error {
	var all []error
	for _, server := range slices.Sorted(maps.Keys(f)) {
		all = append(all, onServer(server, f[server]))
	}
	return cmp.Or(errors.Join(all...), ctx.Err())
}

// onServer names the server in an error, if it has a name.
func onServer(server string, err error) error {
	if err == nil || server == "" {
		return err
	}
	return fmt.Errorf("server %s: %w", server, err)
}

// visit is the part of a refresh that is done on one server.
type visit struct {
	*site
	catalog *catalog
	listed  *listing
	jobs    []*job
	// whole has the rules that are bound afresh there, by their index.
	whole map[int]bool
	err   error
}

// job binds one shard.
type job struct {
	rule *plan.Rule
	id   plan.ShardID
	// last is the shard's entry so far. bound has no shard until the job is done.
	last, bound entry
	stale       bool
}

// refresh binds the rules' own tables, and then their dependencies, which need the types of the key's columns. It visits the servers side by side.
func (b *Binder) refresh(ctx context.Context, catalogs Catalogs, f Focus, rules []*plan.Rule) failures {
	return b.refreshFrom(ctx, catalogs, f, rules, nil)
}

// refreshFrom takes, for one server, a list that has just been read.
func (b *Binder) refreshFrom(ctx context.Context, catalogs Catalogs, f Focus, rules []*plan.Rule, listed *listing) failures {
	call, visits := b.begin(catalogs, f, rules)
	eachVisit(visits, func(v *visit) error {
		if v.listed = listed; listed == nil {
			if err := b.list(ctx, v, f, rules); err != nil {
				return err
			}
		}
		b.choose(v, f, rules)
		return b.bindAll(ctx, v, f, nil)
	})
	models := b.chooseDependencies(visits, rules)
	eachVisit(visits, func(v *visit) error { return b.bindAll(ctx, v, f, models) })
	return b.end(call, visits, rules)
}

func (b *Binder) begin(catalogs Catalogs, f Focus, rules []*plan.Rule) (call int, visits []*visit) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, db := range catalogs {
		at := b.sites[name]
		if f.Depth == Queries && (f.stale || f.only == nil) {
			at.checkedAt = time.Now()
		}
		if f.first || slices.ContainsFunc(rules, func(r *plan.Rule) bool { return r.IsOn(name) }) {
			visits = append(visits, &visit{site: at, whole: map[int]bool{}, catalog: newCatalog(db, at.Database)})
		}
	}
	b.calls, b.running = b.calls+1, b.running+1
	return b.calls, visits
}

// eachVisit goes on with those that have not failed.
func eachVisit(visits []*visit, step func(*visit) error) {
	var running sync.WaitGroup
	for _, v := range visits {
		if v.err == nil {
			running.Go(func() { v.err = step(v) })
		}
	}
	running.Wait()
}

// list reads the server's tables if a rule needs that.
func (b *Binder) list(ctx context.Context, v *visit, f Focus, rules []*plan.Rule) error {
	b.mu.Lock()
	needed := slices.ContainsFunc(rules, func(r *plan.Rule) bool { return r.IsOn(v.Name) && f.lists(r, b.rules[r.Index], v.Name) })
	b.mu.Unlock()
	if len(b.sites) > 1 {
		asking, cancel := context.WithTimeout(ctx, bindTimeout)
		defer cancel()
		if err := v.catalog.db.PingContext(asking); err != nil {
			return err
		}
	}
	if !needed {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	tables, err := schema.AllTables(ctx, v.catalog.db)
	v.listed = newListing(tables)
	return err
}

func (b *Binder) choose(v *visit, f Focus, rules []*plan.Rule) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, rule := range rules {
		if known := b.rules[rule.Index]; rule.IsOn(v.Name) {
			// It may have fallen behind since it was asked whether it needs a list.
			v.whole[rule.Index] = (f.only == nil || known.isBehind(v.Name)) && (v.listed != nil || !rule.HasPatternOn(v.Name))
			for _, id := range f.choose(rule, known, v.Name, v.listed) {
				v.jobs = append(v.jobs, &job{rule: rule, id: id, last: known.shards[id]})
			}
		}
	}
	v.catalog.share = len(v.jobs) > 2
}

// chooseDependencies returns the model of each rule that has dependencies, and adds jobs for those that were bound to other templates.
func (b *Binder) chooseDependencies(visits []*visit, rules []*plan.Rule) map[int]*plan.Shard {
	b.mu.Lock()
	defer b.mu.Unlock()
	models := map[int]*plan.Shard{}
	for _, rule := range rules {
		if len(rule.DependsOn) == 0 {
			continue
		}
		entries, chosen := maps.Clone(b.rules[rule.Index].shards), map[plan.ShardID]bool{}
		for j := range jobsOf(visits, rule) {
			if chosen[j.id] = true; j.bound.shard != nil {
				entries[j.id] = j.bound
			}
		}
		model := b.Plan().Rules[rule.Index].Model(shardsOf(entries))
		models[rule.Index] = model
		for _, v := range visits {
			for id, e := range entries {
				if id.Server == v.Name && !chosen[id] && e.shard.Lags(model) {
					v.jobs = append(v.jobs, &job{rule: rule, id: id, last: e})
				}
			}
		}
	}
	return models
}

func jobsOf(visits []*visit, rule *plan.Rule) func(yield func(*job) bool) {
	return func(yield func(*job) bool) {
		for _, v := range visits {
			for _, j := range v.jobs {
				if j.rule.Index == rule.Index && !yield(j) {
					return
				}
			}
		}
	}
}

func shardsOf(entries map[plan.ShardID]entry) []*plan.Shard {
	shards := make([]*plan.Shard, 0, len(entries))
	for _, e := range entries {
		shards = append(shards, e.shard)
	}
	return shards
}

// bindAll does the jobs of the rules' own tables or, with models, those of their dependencies.
func (b *Binder) bindAll(ctx context.Context, v *visit, f Focus, models map[int]*plan.Shard) error {
	jobs, _ := plan.Divide(v.jobs, func(j *job) bool { return (j.id.Set == 0) == (models == nil) })
	return write.InParallel(ctx, jobs, bindsAtOnce, func(ctx context.Context, j *job) error {
		depth := f.Depth
		if j.rule.Sharded && (j.last.shard == nil || !j.last.shard.IsKnown()) { // No earlier check can stand in.
			depth = Queries
		}
		release, err := write.Acquire(ctx, v.slots[f.Depth])
		if err != nil {
			return err
		}
		defer release()
		if !f.first {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, bindTimeout)
			defer cancel()
		}
		j.bound, j.stale, err = v.catalog.bind(ctx, depth, j, models[j.rule.Index])
		return err
	})
}

// end takes in what the visits have found, and makes the new plan.
func (b *Binder) end(call int, visits []*visit, which []*plan.Rule) failures {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running--
	failed, changed := failures{}, map[int]bool{}
	for _, v := range visits {
		if v.err != nil {
			failed[v.Name] = v.err
		} else if v.listed != nil {
			v.tables = v.listed.tables
		}
		for _, j := range v.jobs {
			changed[j.rule.Index] = b.rules[j.rule.Index].take(call, j) || changed[j.rule.Index]
		}
	}
	rules, anyChanged := slices.Clone(b.Plan().Rules), false
	for _, r := range which {
		known := b.rules[r.Index]
		if reached := known.noteVisits(r, visits); reached || changed[r.Index] || rules[r.Index].Watch == nil {
			rules[r.Index], anyChanged = b.compose(rules[r.Index], known), true
		}
	}
	if anyChanged {
		b.current.Store(plan.New(rules))
	}
	return failed
}

// take keeps what a job has bound, unless a later call has been quicker, and reports whether it did.
func (k *binding) take(call int, j *job) bool {
	last, next := k.shards[j.id], j.bound
	if next.shard == nil || last.call > call {
		return false
	}
	if j.rule.Sharded {
		next.shard = last.shard.SucceededBy(next.shard)
	}
	if next.shard.IsOwn() && !next.shard.Missing && (last.shard == nil || last.shard.Missing) {
		k.joinedAt = time.Now()
	}
	next.call = call
	if k.shards[j.id] = next; j.stale {
		k.stale[j.id] = true
	} else {
		delete(k.stale, j.id)
	}
	return true
}

// noteVisits records which of a rule's servers have answered, and reports whether one did for the first time.
func (k *binding) noteVisits(rule *plan.Rule, visits []*visit) (first bool) {
	for _, v := range visits {
		switch {
		case !rule.IsOn(v.Name):
		case v.err != nil:
			k.behind[v.Name] = true
		case v.whole[rule.Index]:
			first, k.reached[v.Name] = first || !k.reached[v.Name], true
			delete(k.behind, v.Name)
		}
	}
	return first
}

func (b *Binder) compose(rule *plan.Rule, known *binding) *plan.Rule {
	var unreached []string
	for _, server := range rule.Servers {
		if !known.reached[server.Name] {
			unreached = append(unreached, server.Name)
		}
	}
	next := rule.Compose(shardsOf(known.shards), unreached, func(server string) []cdc.Table { return b.sites[server].tables })
	for id, e := range known.shards {
		switch {
		case e.shard.Missing && e.shard.IsMatched() && !e.shard.Hidden && b.running == 0: // An earlier call can no longer bring it back.
			delete(known.shards, id)
			delete(known.stale, id)
		case e.shard.Lags(next.First()):
			known.stale[id] = true
		}
	}
	return rule.SucceededBy(next)
}
