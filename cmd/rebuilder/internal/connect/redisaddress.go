package connect

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
)

// ConnectionLife is how soon a busy Redis client dials again, and so finds out where its address leads.
const ConnectionLife = 15 * time.Second

// redisAddress keeps all of a client's connections on the server that the address leads to now.
//
// A master that has been replaced may stay up, and go on answering its connections. Renewing them one by one
// would send a delete to one server and the watermark to the other. So the first to reach another server closes the rest.
type redisAddress struct {
	mu sync.Mutex
	// server is the last connection's replication id and role.
	server string
	dialed map[net.Conn]time.Time
}

// followingClient returns the client of a single server.
func followingClient(options *redis.Options) *redis.Client {
	a, setUp := &redisAddress{dialed: map[net.Conn]time.Time{}}, options.OnConnect
	options.ConnMaxLifetime = ConnectionLife
	options.OnConnect = func(ctx context.Context, conn *redis.Conn) error {
		if err := setUp(ctx, conn); err != nil {
			return err
		}
		return a.identify(ctx, conn)
	}
	client := redis.NewClient(options)
	client.AddHook(a)
	return client
}

func (a *redisAddress) identify(ctx context.Context, conn *redis.Conn) error {
	info, err := keyspace.Info(ctx, conn, "replication")
	if keyspace.IsWithheld(err) {
		return nil
	}
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	was := a.server
	if a.server = info["master_replid"] + " " + info["role"]; was == "" || was == a.server {
		return nil
	}
	slog.Debug("Redis's address leads to another server, or it has restarted; closing the connections made so far")
	for conn := range a.dialed {
		_ = conn.Close() // Its user finds out, and dials again.
	}
	clear(a.dialed)
	return fmt.Errorf("the address now leads to another Redis: %w", io.EOF) // The client tries again after an EOF.
}

// DialHook implements [redis.Hook].
func (a *redisAddress) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := next(ctx, network, addr)
		if err == nil {
			a.mu.Lock()
			defer a.mu.Unlock()
			// The pool hands out no connection that is past its life.
			maps.DeleteFunc(a.dialed, func(_ net.Conn, at time.Time) bool { return time.Since(at) > 4*ConnectionLife })
			a.dialed[conn] = time.Now()
		}
		return conn, err
	}
}

// ProcessHook implements [redis.Hook].
func (*redisAddress) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

// ProcessPipelineHook implements [redis.Hook].
func (*redisAddress) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
