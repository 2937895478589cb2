package tracking

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
)

// identify returns text that differs between a master and its successor. It also changes with a SWAPDB, of which no notice tells.
func identify(ctx context.Context, server redis.Cmdable) (string, error) {
	info, err := keyspace.Info(ctx, server, "replication", "commandstats")
	if err == nil && info["master_replid"] == "" {
		return "", fmt.Errorf("%w: its INFO has no replication id, so a failover could go unnoticed", ErrRefused)
	}
	return info["master_replid"] + " " + info["role"] + " " + info["cmdstat_swapdb"], refusal("INFO", err)
}

func nodeID(ctx context.Context, node redis.Cmdable) (string, error) {
	nodes, err := keyspace.Nodes(ctx, node)
	if at := slices.IndexFunc(nodes, func(n keyspace.Node) bool { return n.Is("myself") }); at >= 0 {
		return nodes[at].ID, nil
	}
	return "", cmp.Or(refusal("CLUSTER NODES", err), errMoved)
}

// openCluster tracks every master, also one with no slot, to which keys may move at any time. It does without one that the others have given up.
func (l *Link) openCluster(ctx context.Context) error {
	masters, failure := keyspace.Masters(ctx, l.rdb)
	for _, master := range masters {
		failure = cmp.Or(failure, l.connect(ctx, master.(*redis.Client), nodeID))
	}
	if len(l.conns) == 0 {
		return cmp.Or(failure, errMoved)
	}
	if err := l.Confirm(ctx); err != nil {
		return cmp.Or(failure, err)
	}
	return nil
}

// holdsKeys reports whether a node may. A master that has failed stays in the list as one when it is replaced, but with no slot.
// So does one that has failed while its first slot was moving to it, of which only the slot's owner tells.
func holdsKeys(n keyspace.Node, nodes []keyspace.Node) bool {
	gone := n.Is("fail") || n.Is("noaddr") || n.Is("handshake")
	return n.Is("master") && (!gone || len(n.Slots) > 0 || slices.ContainsFunc(nodes, func(owner keyspace.Node) bool {
		return owner.Is("myself") && slices.ContainsFunc(owner.Slots, func(slot string) bool { return strings.HasSuffix(slot, "->-"+n.ID+"]") })
	}))
}

// confirmMasters asks one master of a cluster whether it knows of any that is not tracked. A master
// knows the target before it moves a key. Outside a cluster, it asks the server that the client writes to now.
func (l *Link) confirmMasters(ctx context.Context, c *conn) error {
	if _, cluster := l.rdb.(*redis.ClusterClient); !cluster {
		server, err := identify(ctx, l.rdb)
		if err == nil && server != c.server {
			return errMoved
		}
		return err
	}
	nodes, err := keyspace.Nodes(ctx, c)
	if slices.ContainsFunc(nodes, func(n keyspace.Node) bool {
		tracked := slices.ContainsFunc(l.conns, func(c *conn) bool { return c.server == n.ID })
		return n.Is("myself") && !n.Is("master") || !tracked && holdsKeys(n, nodes)
	}) {
		return errMoved
	}
	return err
}
