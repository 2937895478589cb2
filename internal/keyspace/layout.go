package keyspace

import (
	"context"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Node is a cluster's node, as CLUSTER NODES shows it.
type Node struct {
	ID string
	// Hostname is empty unless the node announces one.
	IP, Hostname, Port string
	flags              []string
	// Slots also lists those on the move, as [SLOT->-TARGET] or [SLOT-<-SOURCE].
	Slots []string
}

// Is reports whether the node has a flag, such as "myself", "master" or "fail".
func (n Node) Is(flag string) bool { return slices.Contains(n.flags, flag) }

// Nodes returns the nodes that one of them knows.
func Nodes(ctx context.Context, node redis.Cmdable) (nodes []Node, err error) {
	text, err := node.ClusterNodes(ctx).Result()
	for line := range strings.Lines(text) {
		// A line is the id, IP:PORT@BUS,HOSTNAME, flags, five fields of the link's state, and the slots.
		if fields := strings.Fields(line); len(fields) > 7 {
			address, rest, _ := strings.Cut(fields[1], "@")
			colon := strings.LastIndexByte(address, ':') // An IPv6 address has no brackets here.
			nodes = append(nodes, Node{
				ID: fields[0], IP: address[:max(colon, 0)], Port: address[colon+1:], Hostname: strings.Split(rest+",", ",")[1],
				flags: strings.Split(fields[2], ","), Slots: fields[8:],
			})
		}
	}
	return nodes, err
}

// AddressLike returns the node's address: by name if it has one and another node's address is by name.
func (n Node) AddressLike(other string) string {
	if host, _, _ := net.SplitHostPort(other); n.Hostname != "" && net.ParseIP(host) == nil {
		return net.JoinHostPort(n.Hostname, n.Port)
	}
	return net.JoinHostPort(n.IP, n.Port)
}

// Layout says which master has which slots of a cluster. It is empty for a single server.
type Layout []string

// ReadLayout asks each master for its slots. One that does not answer is left out.
func ReadLayout(ctx context.Context, rdb redis.UniversalClient) (layout Layout) {
	if _, ok := rdb.(*redis.ClusterClient); !ok {
		return nil
	}
	masters, _ := Masters(ctx, rdb)
	for _, master := range masters {
		nodes, _ := Nodes(ctx, master)
		for _, n := range nodes {
			if n.Is("myself") {
				layout = append(append(layout, n.ID), n.Slots...)
			}
		}
	}
	return layout
}

// StoodStill reports whether no key can have moved between this layout and a later one.
func (l Layout) StoodStill(later Layout) bool {
	return slices.Equal(l, later) && !slices.ContainsFunc(l, func(slot string) bool { return strings.HasPrefix(slot, "[") })
}

// HidesKeys reports whether a slot is moving to a master that is not in the layout. [Masters] leaves out one that has no slot yet.
func (l Layout) HidesKeys() bool {
	return slices.ContainsFunc(l, func(slot string) bool {
		_, target, moving := strings.Cut(slot, "->-")
		return moving && !slices.Contains(l, strings.TrimSuffix(target, "]"))
	})
}

// Walk calls scan to go through the keys of some masters. A key that moves between them can slip past, so where slots
// have moved meanwhile it does so again. It returns the layout from before the last time.
func Walk(ctx context.Context, rdb redis.UniversalClient, scan func() error) (Layout, error) {
	before := ReadLayout(ctx, rdb)
	if err := scan(); err != nil {
		return nil, err
	}
	after := ReadLayout(ctx, rdb)
	if before.StoodStill(after) {
		return before, nil
	}
	return after, scan()
}
