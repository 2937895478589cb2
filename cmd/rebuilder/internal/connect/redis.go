package connect

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
	"golang.org/x/sync/errgroup"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/outage"
)

const (
	redisTimeout    = 5 * time.Second
	redisBufferSize = 64 << 10
	// slotsMaxAge bounds how long a cluster client keeps asking a master that has died.
	slotsMaxAge = 2 * time.Second
)

// Redis returns a client for a single server, Sentinel or Cluster, which the
// caller closes. Its reads and writes leave keys' idle times alone, where the
// server allows.
func Redis(cfg *config.Config) redis.UniversalClient {
	redis.SetLogger(redisLogger{})
	r := cfg.Redis
	options := redisOptions(r)
	switch {
	case len(r.Hosts) == 0:
		options.Dialer = nowhere("Redis", "redis.url")
		return redis.NewClient(options.Simple())
	case r.Cluster:
		cluster := options.Cluster()
		cluster.ClusterStateReloadInterval = slotsMaxAge
		cluster.PoolFIFO = true // Otherwise the pool's array keeps the buffers of the connections that ShedReplicas closes.
		return redis.NewClusterClient(cluster)
	case r.Sentinel != nil:
		options.MasterName = r.Sentinel.Master
		options.OnConnect = setUpBehindSentinel(*r.Sentinel)
		return redis.NewFailoverClient(options.Failover())
	default:
		return followingClient(options.Simple())
	}
}

func redisOptions(r config.Redis) *redis.UniversalOptions {
	return &redis.UniversalOptions{
		// The Sentinel client reorders its list.
		Addrs:               slices.Clone(r.Hosts),
		DB:                  r.DB,
		CredentialsProvider: redisCredentials(r),
		AuthEmptyPassword:   true, // for a named user only
		Dialer:              redisDialer(r),
		OnConnect:           leaveIdleTimesAlone,

		ContextTimeoutEnabled: true,
		DialTimeout:           dialTimeout,
		ReadTimeout:           redisTimeout,
		WriteTimeout:          redisTimeout,
		// Callers wait for a server that is down, and say so.
		DialerRetries: 1,

		// One pool for commands and pipelines, so that Warm and pool_size cover both.
		PoolSize:         r.PoolSize,
		PipelinePoolSize: -1,
		ReadBufferSize:   redisBufferSize,
		WriteBufferSize:  redisBufferSize,
		ConnMaxIdleTime:  -1,

		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}

// leaveIdleTimesAlone keeps rebuilds from making a key look hot. Redis before
// 7.2 does not know the command, and an ACL may forbid it.
func leaveIdleTimesAlone(ctx context.Context, conn *redis.Conn) error {
	err := conn.Do(ctx, "CLIENT", "NO-TOUCH", "ON").Err()
	if keyspace.IsWithheld(err) {
		return nil
	}
	return err
}

// Warm opens and authenticates every connection of the pool, on each master that answers.
// Call it before anything else uses the client.
func Warm(ctx context.Context, client redis.UniversalClient) error {
	switch client := client.(type) {
	case *redis.ClusterClient:
		return client.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
			var troubles outage.Troubles
			return troubles.Pass(warmNode(ctx, node))
		})
	case *redis.Client:
		return warmNode(ctx, client)
	default:
		return client.Ping(ctx).Err()
	}
}

// warmNode holds all the connections at once, or the pool would reuse the first.
func warmNode(ctx context.Context, node *redis.Client) error {
	if err := node.Ping(ctx).Err(); err != nil {
		return err
	}
	var group errgroup.Group
	for range node.Options().PoolSize {
		conn := node.Conn()
		defer conn.Close() //nolint:errcheck // It only goes back to the pool.
		group.Go(func() error { return conn.Ping(ctx).Err() })
	}
	return group.Wait()
}

// ShedReplicas closes all but one of the idle connections to each replica of a cluster that answers. The
// client would otherwise keep the full pool of every former master. Other clients are left alone.
func ShedReplicas(ctx context.Context, client redis.UniversalClient) {
	cluster, ok := client.(*redis.ClusterClient)
	if !ok {
		return
	}
	// What fails is left for the next call.
	_ = cluster.ForEachSlave(ctx, func(ctx context.Context, node *redis.Client) (err error) {
		for tries := node.Options().PoolSize; tries > 0 && err == nil && node.PoolStats().IdleConns > 1; tries-- {
			conn := node.EphemeralConn()
			err = errors.Join(conn.Ping(ctx).Err(), conn.Close())
		}
		return err
	})
}

type redisLogger struct{}

func (redisLogger) Printf(ctx context.Context, format string, v ...any) {
	slog.DebugContext(ctx, "Redis driver", "said", fmt.Sprintf(format, v...))
}

// RedisName names Redis in messages.
func RedisName(cfg *config.Config) string {
	switch r := cfg.Redis; {
	case r.Sentinel != nil:
		return at("Redis "+r.Sentinel.Master+" through Sentinel", r.Hosts)
	case r.Cluster:
		return at("Redis Cluster", r.Hosts)
	default:
		return at("Redis", r.Hosts)
	}
}
