package sim

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/index"
	"github.com/rebuilder/rebuilder/rebuild/internal/lane"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/repair"
	"github.com/rebuilder/rebuilder/rebuild/internal/store"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

const deployment = "shop"

// recheck is that of the rules which have one.
const recheck = 300 * time.Millisecond

// isPlain reports whether a rule's readers take no lease.
func isPlain(rule *plan.Rule) bool { return rule.Name == "plain" }

func isWildcard(rule *plan.Rule) bool { return rule.Templates[0].Text.Wildcard() }

// specs are the rules that a run draws from.
func specs() []plan.Spec {
	rule := func(name, key, rebuild string) plan.Spec {
		return plan.Spec{Name: name, Table: "items", Keys: []string{name + key}, Rebuild: rebuild, Type: plan.String, Value: "version", TTL: -1, Jitter: -1, Recheck: -1}
	}
	shelf := rule("shelf", ":{shelf}", plan.Always)
	shelf.Type, shelf.Member = plan.Hash, "id"
	served := func(name, rebuild string) plan.Spec {
		spec := rule(name, ":{id}", rebuild)
		spec.Value, spec.Loader = "", &plan.Loader{URL: "http://127.0.0.1/cache/load"}
		return spec
	}
	return []plan.Spec{
		rule("never", ":{id}", plan.Never), rule("cached", ":{id}", plan.Cached), rule("hot", ":{id}", plan.Hot), rule("always", ":{id}", plan.Always),
		rule("page", ":{id}:*", plan.Never), rule("card", ":*:{id}", plan.Never), rule("plain", ":{id}", plan.Cached), shelf,
		served("served", plan.Hot), served("stocked", plan.Always),
	}
}

// worker is one life of a worker process.
type worker struct {
	*process
	stop context.CancelFunc
}

// crash ends it at once. Requests that are on their way may still take effect.
func (k *worker) crash() {
	k.dead.Store(true)
	k.stop()
}

// startWorker connects the parts as package rebuild does.
func (w *world) startWorker(name string) *worker {
	ctx, stop := context.WithCancel(w.ctx)
	k := &worker{&process{name: name}, stop}
	log, metrics := slog.New(slog.DiscardHandler), w.metrics
	rdb, db := w.client(k.process), database{w: w, from: k.process, view: &view{listedAt: map[string]time.Time{}}}
	stored := state.New(rdb, deployment)
	stored.Outage, stored.Log = outage.New("Redis", log), log
	// A shelf with three rows is a bigkey.
	limits := write.Limits{StringBytes: 100, Members: 2, MaxBytes: 100, MaxMembers: 100}
	path := write.NewPath(write.Options{DB: db, Outage: stored.Outage, Queries: 4, Limits: limits})
	servers := repair.Servers{Redis: rdb, State: stored, DB: db, Store: store.New(rdb, store.Options{Name: deployment, Limits: limits})}
	servers.Names = index.New(index.Options{Open: w.opener(k.process), Cache: servers.Store, Plan: db.Plan, Bytes: w.tracker.bytes, Metrics: metrics, Log: log})
	var (
		lanes []*lane.Lane
		jobs  []*repair.Jobs
	)
	for _, rule := range w.plan.Rules {
		j := &repair.Jobs{
			Servers: servers, Index: rule.Index, Stored: repair.OpenState(stored, rule),
			Telemetry: metrics.Rule(rule.Name, log), Filter: bloomsync.New(bloomsync.Options{Redis: rdb, Name: deployment, Rule: rule.Name, Logger: log}),
		}
		cache := w.without.from(servers.Store.Rule(rule.Spec, j.Filter))
		if rule.Index == 0 {
			cache = stalling{cache, w, k.process}
		}
		var loader write.Loader = db
		if hasLoader(rule) {
			loader = endpoint{db}
		}
		j.Writer = path.Writer(rule, cache, loader, j.Telemetry, repair.RetryLater(j.Stored))
		lanes, jobs = append(lanes, lane.New(j.Writer, j.Stored, j.Telemetry, inTurn{j, w, k.process})), append(jobs, j)
	}
	router := lane.NewRouter(db, stored, stored.Outage, metrics, lanes)
	replay := func(ctx context.Context, server string, from time.Time, sink cdc.Sink) error {
		return w.replay(ctx, k.process, w.streamOf(server), from, sink)
	}
	first := state.FirstAuto
	if w.flushed {
		first = state.FirstSweep
	} else if w.without.firstStart {
		first = state.FirstKeep
	}
	scheduler := repair.NewScheduler(repair.Options{Servers: servers, Replay: replay, FirstStart: first, Metrics: metrics, Log: log}, jobs)

	w.running.Go(func() {
		defer rdb.Close() //nolint:errcheck // It has no connection.
		defer path.Close()
		err := scheduler.Prepare(ctx, func(context.Context, []state.Status) error { return nil })
		if err == nil {
			group, ctx := errgroup.WithContext(ctx)
			group.Go(func() error { return servers.Names.Run(ctx) })
			group.Go(func() error { return router.Run(ctx) })
			group.Go(func() error { return scheduler.Run(ctx) })
			for _, p := range w.partitions() {
				group.Go(func() error { return w.consume(ctx, k.process, p, cdc.Named(p.server, w.inRuns(p, router))) })
			}
			err = group.Wait()
		}
		if ctx.Err() == nil {
			w.stopped.Store(new(fmt.Errorf("%s has stopped by itself: %w", name, err)))
		}
	})
	return k
}

// inTurn has the scheduler order the passes that one failed ping wakes. Their next calls are alike, so they would race.
type inTurn struct {
	lane.Patterns
	w    *world
	from *process
}

func (t inTurn) RemoveIndexed(ctx context.Context, rule *plan.Rule, patterns []string, p write.Pass) (func(context.Context) bool, error) {
	confirm, err := t.Patterns.RemoveIndexed(ctx, rule, patterns, p)
	if confirm == nil {
		return nil, err
	}
	since := time.Since(t.w.began)
	return func(ctx context.Context) bool {
		if confirm(ctx) {
			return true
		}
		_ = t.w.wait(ctx, &call{from: t.from, to: toNothing, what: func() string { return fmt.Sprint("its turn for ", patterns, " of ", since) }, effect: func(bool) string { return "" }})
		return false
	}, err
}
