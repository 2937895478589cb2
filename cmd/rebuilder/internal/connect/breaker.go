package connect

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/outage"
)

const (
	// A node is asked for a sign of life once a call to it has failed or has taken suspectAfter, and has answerWithin to give one.
	suspectAfter, answerWithin = 300 * time.Millisecond, time.Second
	// probePause is the least time between two such probes.
	probePause = 250 * time.Millisecond
	// aliveFor is how long one node's answer shows that the cluster is not down as a whole.
	aliveFor = 3 * time.Second
)

// AddBreakers gives the new client of a cluster a breaker for each node. A call to a master that is
// down then fails with an [outage.Trouble], where it would otherwise be waited for. Other clients are left alone.
func AddBreakers(client redis.UniversalClient) {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		answered := new(atomic.Int64)
		cluster.OnNewNode(func(node *redis.Client) {
			node.AddHook(&breaker{node: node.Options(), answered: answered, conns: map[net.Conn]bool{}})
		})
	}
}

// breaker makes calls to a node that does not answer fail at once, also those that are under way.
// A pipeline goes to all masters and waits for each, so one that is silent would otherwise hold up the keys of all.
type breaker struct {
	node *redis.Options
	// answered is when any node last did, in Unix nanoseconds.
	answered *atomic.Int64
	// retrying says that a probe of an open breaker is under way.
	open, retrying atomic.Bool

	// probing is held during a probe, and guards probedAt.
	probing  sync.Mutex
	probedAt time.Time

	mu    sync.Mutex
	conns map[net.Conn]bool
}

func (b *breaker) guard(ctx context.Context, call func() error) error {
	if b.open.Load() {
		if !b.retrying.Swap(true) {
			go func() {
				defer b.retrying.Store(false)
				b.probe()
			}()
		}
		return b.refusal()
	}
	var over atomic.Bool
	slow := time.AfterFunc(suspectAfter, func() {
		for ; !over.Load(); time.Sleep(probePause) {
			b.probe()
		}
	})
	err := call()
	slow.Stop()
	over.Store(true)
	switch {
	case !isSilence(err):
		b.answered.Store(time.Now().UnixNano())
	case ctx.Err() == nil:
		if b.probe(); b.open.Load() {
			return b.refusal()
		}
	}
	return err
}

// isSilence reports whether an error may mean that a node serves nothing.
func isSilence(err error) bool {
	return err != nil && !keyspace.IsWithheld(err)
}

func (b *breaker) refusal() error {
	t := outage.Trouble{Problem: "the Redis master at " + b.node.Addr + " does not answer", Fix: "bring it back, or have a replica take over"}
	if time.Since(time.Unix(0, b.answered.Load())) > aliveFor {
		return errors.New(t.Problem) // An outage of the whole cluster is waited out.
	}
	return t
}

// blame makes a trouble of the refusal of a master that is up and takes no writes.
func (b *breaker) blame(err error) error {
	problem := "the Redis master at " + b.node.Addr + " refuses writes, "
	switch {
	case err == nil, outage.IsTrouble(err):
	case keyspace.Says(err, "NOREPLICAS"):
		return outage.Trouble{Problem: problem + "because it has too few replicas", Fix: "bring them back, or lower min-replicas-to-write"}
	case keyspace.Says(err, "MISCONF"):
		return outage.Trouble{Problem: problem + "because it cannot save to disk", Fix: "read its log, and free space on its disk"}
	}
	return err
}

// probe opens or closes the breaker. It uses a connection of its own, since those of the pool may all be busy.
func (b *breaker) probe() {
	b.probing.Lock()
	defer b.probing.Unlock()
	if time.Since(b.probedAt) < probePause {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), answerWithin)
	defer cancel()
	o := b.node
	client := redis.NewClient(&redis.Options{
		Addr: o.Addr, Dialer: o.Dialer, CredentialsProvider: o.CredentialsProvider, AuthEmptyPassword: o.AuthEmptyPassword,
		ContextTimeoutEnabled: true, MaxRetries: -1, DialerRetries: 1, DisableIdentity: true, MaintNotificationsConfig: o.MaintNotificationsConfig,
	})
	defer client.Close() //nolint:errcheck // Nothing was written.
	silent := isSilence(client.Ping(ctx).Err())
	b.open.Store(silent)
	if b.probedAt = time.Now(); silent {
		b.closeAll()
	}
}

func (b *breaker) closeAll() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for conn := range b.conns {
		_ = conn.Close() // Its user finds out.
	}
	clear(b.conns)
}

// DialHook implements [redis.Hook].
func (b *breaker) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := next(ctx, network, addr)
		if err == nil {
			b.mu.Lock()
			defer b.mu.Unlock()
			maps.DeleteFunc(b.conns, func(conn net.Conn, _ bool) bool { return isClosed(conn) })
			b.conns[conn] = true
		}
		return conn, err
	}
}

// isClosed finds out without reading or writing.
func isClosed(conn net.Conn) bool {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	return err != nil || raw.Control(func(uintptr) {}) != nil
}

// ProcessHook implements [redis.Hook].
func (b *breaker) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := b.guard(ctx, func() error { return next(ctx, cmd) })
		if shards, ok := cmd.(*redis.ClusterShardsCmd); ok && err == nil && slices.ContainsFunc(shards.Val(), hasMasterDown) {
			return errMasterDown
		}
		return b.blame(err)
	}
}

// errMasterDown makes the client route by CLUSTER SLOTS, which tells no node's health, and so leaves that to the breakers.
// If it knew of a failed master, it would refuse every pipeline with a key there as a whole.
var errMasterDown = errors.New("CLUSTER SHARDS lists a master that is down")

func hasMasterDown(shard redis.ClusterShard) bool {
	return slices.ContainsFunc(shard.Nodes, func(n redis.Node) bool { return n.Role == "master" && n.Health != "online" })
}

// isUnanswered reports whether a command's error says nothing of this node. A redirect is from the node that was asked before.
func isUnanswered(err error) bool {
	return err == nil || isSilence(err) || keyspace.Says(err, "MOVED") || keyspace.Says(err, "ASK")
}

// ProcessPipelineHook implements [redis.Hook].
func (b *breaker) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		err := b.guard(ctx, func() error { return next(ctx, cmds) })
		for _, cmd := range cmds {
			if err != nil && b.open.Load() && isUnanswered(cmd.Err()) {
				cmd.SetErr(err)
			} else if cmd.Err() != nil {
				cmd.SetErr(b.blame(cmd.Err()))
			}
		}
		return b.blame(err)
	}
}
