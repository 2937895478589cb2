package keyspace

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

// scanCount is how many keys one SCAN looks at: well under a millisecond of work.
const scanCount = 1000

// Masters returns a client for each master, in address order: the one server, or every shard of a cluster.
func Masters(ctx context.Context, rdb redis.UniversalClient) ([]redis.UniversalClient, error) {
	cluster, ok := rdb.(*redis.ClusterClient)
	if !ok {
		return []redis.UniversalClient{rdb}, nil
	}
	var (
		mu    sync.Mutex
		nodes []*redis.Client
	)
	err := cluster.ForEachMaster(ctx, func(_ context.Context, node *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		nodes = append(nodes, node)
		return nil
	})
	slices.SortFunc(nodes, func(a, b *redis.Client) int { return strings.Compare(a.Options().Addr, b.Options().Addr) })
	masters := make([]redis.UniversalClient, len(nodes))
	for i, node := range nodes {
		masters[i] = node
	}
	return masters, err
}

// Scan calls visit with each page of keys that match a glob pattern, one master
// after another. A page may be empty, so that the caller can pace the scan, and
// a key may come twice.
func Scan(ctx context.Context, rdb redis.UniversalClient, pattern string, visit func(keys []string) error) error {
	masters, err := Masters(ctx, rdb)
	if err != nil {
		return err
	}
	for _, master := range masters {
		for cursor, first := uint64(0), true; first || cursor != 0; first = false {
			var keys []string
			if keys, cursor, err = master.Scan(ctx, cursor, pattern, scanCount).Result(); err != nil {
				return err
			}
			if err := visit(keys); err != nil {
				return err
			}
		}
	}
	return nil
}

var globEscaper = strings.NewReplacer(`*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`, `\`, `\\`)

// Escape makes text match only itself in a glob pattern.
func Escape(text string) string { return globEscaper.Replace(text) }
