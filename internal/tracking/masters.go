package tracking

import (
	"context"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
)

func (l *Link) openSingle(ctx context.Context, rdb *redis.Client) error {
	c, err := l.connect(ctx, rdb.Options(), rdb.Options().Addr)
	if err != nil {
		return err
	}
	server, err := identify(ctx, c)
	l.servers = []string{server}
	return err
}

// identify returns text that differs between a master and its successor. It also changes with a SWAPDB, of which no notice tells.
func identify(ctx context.Context, server keyspace.Informer) (string, error) {
	info, err := keyspace.Info(ctx, server, "replication", "commandstats")
	if err == nil && info["master_replid"] == "" {
		return "", fmt.Errorf("%w: its INFO has no replication id, so a failover could go unnoticed", ErrRefused)
	}
	return info["master_replid"] + " " + info["role"] + " " + info["cmdstat_swapdb"], refusal("INFO", err)
}

// openCluster tracks the masters that the client knows, and then those with no slot, to which keys may move at any time.
func (l *Link) openCluster(ctx context.Context) error {
	masters, err := keyspace.Masters(ctx, l.rdb)
	if err != nil {
		return err
	}
	var (
		like   *redis.Options
		others []keyspace.Node
	)
	for _, master := range masters {
		like = master.(*redis.Client).Options()
		c, err := l.connect(ctx, like, like.Addr)
		if err != nil {
			return err
		}
		nodes, err := keyspace.Nodes(ctx, c)
		if err != nil {
			return refusal("CLUSTER NODES", err)
		}
		for _, n := range nodes {
			if n.Is("myself") {
				l.servers = append(l.servers, n.ID)
			}
		}
		others = append(others, nodes...)
	}
	for _, n := range others {
		if takesWrites(n) && !slices.Contains(l.servers, n.ID) {
			if _, err := l.connect(ctx, like, n.AddressLike(like.Addr)); err != nil {
				return err
			}
			l.servers = append(l.servers, n.ID)
		}
	}
	if len(l.conns) == 0 {
		return errMoved
	}
	return nil
}

// takesWrites is false for a master that has been replaced, which stays in the list as one.
func takesWrites(n keyspace.Node) bool {
	gone := n.Is("fail") || n.Is("noaddr") || n.Is("handshake")
	return n.Is("master") && (!gone || len(n.Slots) > 0)
}

// confirmMasters asks one master of a cluster whether it knows of any that is not tracked. A master
// knows the target before it moves a key. Outside a cluster, it asks the server that the client writes to now.
func (l *Link) confirmMasters(ctx context.Context, c *conn) error {
	if _, cluster := l.rdb.(*redis.ClusterClient); !cluster {
		server, err := identify(ctx, l.rdb)
		if err == nil && server != l.servers[0] {
			return errMoved
		}
		return err
	}
	nodes, err := keyspace.Nodes(ctx, c)
	if slices.ContainsFunc(nodes, func(n keyspace.Node) bool {
		return n.Is("myself") && !n.Is("master") || takesWrites(n) && !slices.Contains(l.servers, n.ID)
	}) {
		return errMoved
	}
	return err
}
