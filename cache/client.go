package cache

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/rebuilder/rebuilder/internal/lease"
)

// Options configures a [Client]. Only Redis is required.
type Options struct {
	// Redis is the application's own client, which must send reads to masters. See [Tune].
	Redis redis.UniversalClient
	// Name is the deployment's name, as in rebuilder.yaml. Bloom filters,
	// bounded staleness and MissLimit need it.
	Name string

	// BreakerFailures is how many calls to Redis in a row must fail for the
	// breaker to open, 5 by default. A cluster has a breaker for each master.
	BreakerFailures int
	// BreakerCooldown is how long it stays open before one call tries again, 1 s by default.
	BreakerCooldown time.Duration

	// DirectRate and DirectConcurrency limit the loads that Redis cannot
	// coordinate, as when it is down: 100 a second and 10 at once by default.
	// They hold for this Client, so MySQL sees the sum over all processes.
	DirectRate        float64
	DirectConcurrency int

	// MissLimit is how many reads of keys that do not exist a caller may make in
	// a MissWindow, 100 in a minute by default. See [WithCaller].
	MissLimit  int
	MissWindow time.Duration

	Hooks Hooks
	// Logger gets a line when a breaker opens or closes. It defaults to slog.Default().
	Logger *slog.Logger
}

// Client holds what a process's caches share: the breakers on Redis, and the
// limit on direct loads. It is safe for concurrent use.
type Client struct {
	opts    Options
	rdb     redis.UniversalClient
	lockTTL time.Duration

	breaker     breaker  // unless Redis is a cluster
	cluster     *cluster // if it is, and then also rdb
	directRate  *rate.Limiter
	directSlots *semaphore.Weighted
	refreshes   *semaphore.Weighted

	mu         sync.Mutex // orders the start of background work with Close
	lifetime   context.Context
	end        context.CancelFunc
	background sync.WaitGroup
}

// NewClient returns a client. It does not contact Redis.
func NewClient(o Options) (*Client, error) {
	if o.Redis == nil {
		return nil, errors.New("cache: Options.Redis is nil; pass a go-redis client")
	}
	if o.BreakerFailures < 0 || o.BreakerCooldown < 0 || o.DirectRate < 0 || math.IsNaN(o.DirectRate) ||
		o.DirectConcurrency < 0 || o.MissLimit < 0 || o.MissWindow < 0 {
		return nil, errors.New("cache: a limit or duration in Options is negative; leave it zero for the default")
	}
	o = o.withDefaults()
	c := &Client{
		opts:        o,
		rdb:         o.Redis,
		lockTTL:     lease.TTL,
		directRate:  rate.NewLimiter(rate.Limit(o.DirectRate), o.DirectConcurrency),
		directSlots: semaphore.NewWeighted(int64(o.DirectConcurrency)),
		refreshes:   semaphore.NewWeighted(maxRefreshes),
	}
	if rdb, is := o.Redis.(clusterClient); is {
		c.cluster = newCluster(c, rdb)
		c.rdb = c.cluster
	} else {
		c.breaker = newSoleBreaker(o)
	}
	c.lifetime, c.end = context.WithCancel(context.Background())
	return c, nil
}

func (o Options) withDefaults() Options {
	o.BreakerFailures = cmp.Or(o.BreakerFailures, 5)
	o.BreakerCooldown = cmp.Or(o.BreakerCooldown, time.Second)
	o.DirectRate = cmp.Or(o.DirectRate, 100)
	o.DirectConcurrency = cmp.Or(o.DirectConcurrency, 10)
	o.MissLimit = cmp.Or(o.MissLimit, 100)
	o.MissWindow = cmp.Or(o.MissWindow, time.Minute)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return o
}

// Close cancels the work that reads have left running, such as refreshes, and
// waits for it. It leaves the go-redis client open.
func (c *Client) Close() {
	c.mu.Lock()
	c.end()
	c.mu.Unlock()
	c.background.Wait()
}

// spawn starts work that Close waits for, unless Close has been called.
func (c *Client) spawn(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lifetime.Err() == nil {
		c.background.Go(work)
	}
}

// detach runs work with ctx's values, until Close and for no longer than a lock lasts.
func (c *Client) detach(ctx context.Context, work func(context.Context)) {
	c.spawn(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lease.TTL)
		defer cancel()
		defer context.AfterFunc(c.lifetime, cancel)()
		work(ctx)
	})
}

// direct runs a load that no lease covers, or returns ErrOverloaded at once.
func (c *Client) direct(ctx context.Context, load func() error) error {
	if err := ended(ctx); err != nil {
		return err
	}
	if !c.directSlots.TryAcquire(1) {
		return ErrOverloaded
	}
	defer c.directSlots.Release(1)
	if !c.directRate.Allow() {
		return ErrOverloaded
	}
	return load()
}

// ended is ctx.Err without the wait for ctx's timer, which a socket with the same deadline can beat.
func ended(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if deadline, has := ctx.Deadline(); has && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return nil
}
