//go:build !byaddress

package chaos_test

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/state"
)

// losses knows when the promise is suspended. A master that has lost writes has a new replication id. Its keys may be
// old under a watermark that was read before a worker noticed that id, and under no later one.
type losses struct {
	name    string
	redises redises
	client  redis.UniversalClient
	// nodes has clients of its own, by address. One that has often failed to connect refuses for a while, which would fail a fault.
	nodes map[string]*redis.Client
	// sentinel is nil unless there is one.
	sentinel *redis.SentinelClient

	mu sync.Mutex
	// noticed has a time by which each replication id was in a canary.
	noticed map[string]time.Time
}

func newLosses(w *world) *losses {
	l := &losses{name: w.Name, redises: w.redises, client: w.Redis, nodes: map[string]*redis.Client{}, noticed: map[string]time.Time{}}
	for _, node := range w.redises.nodes {
		own := redis.NewClient(&redis.Options{Addr: node.Addr, ContextTimeoutEnabled: true})
		w.t.Cleanup(func() { _ = own.Close() })
		if l.nodes[node.Addr] = own; l.client == node.Client {
			l.client = own
		}
	}
	if s := w.redises.sentinel; s != nil {
		l.sentinel = redis.NewSentinelClient(&redis.Options{Addr: s.Addrs[0], ContextTimeoutEnabled: true})
		w.t.Cleanup(func() { _ = l.sentinel.Close() })
	}
	return l
}

// masters returns a client for them. Under Sentinel it is for one node, lest a watermark and its keys come from two.
func (l *losses) masters(ctx context.Context) (redis.UniversalClient, error) {
	if l.sentinel == nil {
		return l.client, nil
	}
	addr, err := l.sentinel.GetMasterAddrByName(ctx, l.redises.sentinel.MasterName).Result()
	if err != nil {
		return nil, err
	}
	return l.nodes[addr[0]+":"+addr[1]], nil
}

// watch looks at the canaries. A worker writes an id there only once it has asked for what undoes the loss.
func (l *losses) watch(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if masters, err := l.masters(ctx); err == nil {
		readings, _ := state.New(masters, l.name).ReadCanaries(ctx) // The next look will do.
		for _, r := range readings {
			l.note(r.Written)
		}
	}
}

func (l *losses) note(ids ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range ids {
		if l.noticed[id].IsZero() {
			l.noticed[id] = time.Now()
		}
	}
}

// noticedBy returns when the latest loss of a key's master was known to be noticed, or a time to come if it is not yet.
// For the key "", it is the latest of any master. It waits for a master that does not answer.
func (l *losses) noticedBy(ctx context.Context, key string) (latest time.Time) {
	ids, err := l.replicationIDs(ctx, key)
	for ; err != nil && ctx.Err() == nil; ids, err = l.replicationIDs(ctx, key) {
		time.Sleep(100 * time.Millisecond)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range ids {
		if at, noticed := l.noticed[id]; !noticed {
			return time.Now().Add(time.Hour)
		} else if at.After(latest) {
			latest = at
		}
	}
	return latest
}

func (l *losses) replicationIDs(ctx context.Context, key string) (ids []string, err error) {
	if l.redises.hidden != nil {
		return []string{l.redises.histories()}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var mu sync.Mutex
	ask := func(ctx context.Context, node *redis.Client) error {
		info := node.InfoMap(ctx, "replication")
		mu.Lock()
		defer mu.Unlock()
		ids = append(ids, info.Item("Replication", "master_replid"))
		return info.Err()
	}
	masters, err := l.masters(ctx)
	switch cluster, isCluster := masters.(*redis.ClusterClient); {
	case err != nil:
	case l.sentinel != nil:
		err = ask(ctx, masters.(*redis.Client))
	case isCluster && key != "":
		var master *redis.Client
		if master, err = cluster.MasterForKey(ctx, key); err == nil {
			err = ask(ctx, master)
		}
	case isCluster:
		err = cluster.ForEachMaster(ctx, ask)
	default:
		for _, node := range l.nodes {
			err = errors.Join(err, ask(ctx, node))
		}
	}
	return ids, err
}
