package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/connect"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild"
)

// DefaultMaxLag is the age of a watermark past which the cache is not trusted.
const DefaultMaxLag = 10 * time.Second

const (
	// collectTimeout is how long the servers have to answer.
	collectTimeout = 10 * time.Second
	// staleAfter is how old a reading of Redis may be when the last server has answered. An older one is made again.
	staleAfter = time.Second
	// filterTTL is how long the measure of a working filter is kept, since taking it reads every shard.
	filterTTL = 30 * time.Second
)

// Options says what to look at.
type Options struct {
	Config *config.Config
	MaxLag time.Duration
	// Local is set in a running service. It gives the config, whose rules a reload may have replaced, those
	// rules once they are bound to their tables, and the state of this process's reader of each server.
	Local func() (*config.Config, *rebuild.Plan, []binlog.Status)
}

// Collector makes reports, one at a time.
type Collector struct {
	Options
	servers connect.Servers
	rdb     redis.UniversalClient
	// filters is in the order of the rules.
	filters []measure
}

type measure struct {
	bloomsync.Status
	at time.Time
}

// NewCollector returns a collector, which the caller closes. It does not connect.
func NewCollector(o Options) (*Collector, error) {
	servers, err := connect.OpenServers(o.Config, true)
	if err != nil {
		return nil, err
	}
	for _, s := range servers {
		s.DB.SetConnMaxIdleTime(time.Second / 4) // Each look goes to the server that the address leads to then.
	}
	return &Collector{Options: o, servers: servers, rdb: connect.Redis(o.Config), filters: make([]measure, len(o.Config.Rules))}, nil
}

// Close closes the clients.
func (c *Collector) Close() error { return errors.Join(c.servers.Close(), c.rdb.Close()) }

// facts is all that the servers showed.
type facts struct {
	// time is that of the answer, at which every age is judged.
	time time.Time

	// servers is in the config's order.
	servers []serverFacts
	// versions is nil if the rules could not be bound. misfit has their mistakes.
	versions []rebuild.RuleInfo
	misfit   rebuild.Problems
	// bindErr says why they could not, unless it was for those.
	bindErr error

	rules       []ruleFacts
	deployments []state.Deployment
	sight       state.Sight
	sample      sampleFacts
	redisErr    error
}

type ruleFacts struct {
	state.Status
	// seen is when the state came, by our clock.
	seen   time.Time
	filter bloomsync.Status
	// marks has the oldest from each server, in the config's order.
	marks []time.Time
}

// Collect asks all servers at once. One that does not answer is a finding, not an error.
func (c *Collector) Collect(ctx context.Context) Report {
	f := c.ask(ctx)
	if f.redisErr == nil && slices.ContainsFunc(f.rules, func(r ruleFacts) bool { return time.Since(r.seen) > staleAfter }) {
		ctx, cancel := context.WithTimeout(ctx, collectTimeout)
		defer cancel()
		f.redisErr = describeTimeout(ctx, c.askRedis(ctx, &f))
	}
	f.time = time.Now()
	return judge(c.Config, c.MaxLag, f)
}

func (c *Collector) ask(ctx context.Context) (f facts) {
	ctx, cancel := context.WithTimeout(ctx, collectTimeout)
	defer cancel()
	f.servers = make([]serverFacts, len(c.servers))
	if c.Local != nil {
		cfg, plan, readers := c.Local()
		if cfg != c.Config {
			c.Config, c.filters = cfg, make([]measure, len(cfg.Rules))
		}
		for i, reader := range readers {
			f.servers[i].local = reader
		}
		if plan != nil {
			f.versions = plan.Describe()
		}
	}
	var asking sync.WaitGroup
	asking.Go(func() { c.askMySQL(ctx, &f) })
	asking.Go(func() { f.redisErr = describeTimeout(ctx, c.askRedis(ctx, &f)) })
	for i, s := range c.servers {
		asking.Go(func() { c.askStream(ctx, s, &f.servers[i]) })
	}
	asking.Wait()
	return f
}

// describeTimeout gives one wording to the many ways in which clients report a deadline.
func describeTimeout(ctx context.Context, err error) error {
	if deadline, _ := ctx.Deadline(); err != nil && !time.Now().Before(deadline) {
		return fmt.Errorf("no answer in %v", collectTimeout)
	}
	return err
}

func (c *Collector) askRedis(ctx context.Context, f *facts) error {
	f.rules = make([]ruleFacts, len(c.Config.Rules))
	store := state.New(c.rdb, c.Config.Name)
	f.deployments, _ = store.Deployments(ctx) // An ACL may withhold them. The rules show any other failure.
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for i, rule := range c.Config.Rules {
		group.Go(func() (err error) {
			r := &f.rules[i]
			if r.Status, err = store.Rule(rule.Name, state.Version{}).Status(ctx); err != nil {
				return err
			}
			for _, s := range c.servers {
				r.marks = append(r.marks, r.StreamOf(s.ID()))
			}
			if r.seen = time.Now(); rule.Bloom != nil {
				r.filter, err = c.measureFilter(ctx, i, r.Status)
			}
			return err
		})
	}
	if len(c.Config.Rules) > 0 {
		group.Go(func() (err error) {
			f.sight, err = store.Sight(ctx, c.Config.Rules[0].Name)
			return err
		})
	}
	group.Go(func() error {
		f.sample = askSample(ctx, store)
		return nil
	})
	return group.Wait()
}

func (c *Collector) measureFilter(ctx context.Context, i int, s state.Status) (bloomsync.Status, error) {
	last := &c.filters[i]
	if last.Answering && time.Since(last.at) < filterTTL && s.Advancing() && !s.Unproven() {
		return last.Status, nil
	}
	filter, err := bloomsync.New(bloomsync.Options{Redis: c.rdb, Name: c.Config.Name, Rule: c.Config.Rules[i].Name}).Status(ctx)
	*last = measure{filter, time.Now()}
	return filter, err
}
