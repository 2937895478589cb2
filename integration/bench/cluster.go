package main

import (
	"context"
	"net"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/localserver"
)

// drainCluster is drain on a cluster of three masters. The bare side leaves it to go-redis to share out each pipeline among them.
func (b *bench) drainCluster(ctx context.Context) error {
	const work = "Backlog to keys gone, on a cluster of three"
	bare, spent, rows := b.compare(work, "pipelined UNLINK on it", "keys/s", atLeast(0.7)), b.cost(work), b.items.rows
	if err := b.useCluster(ctx, 3); err != nil {
		return err
	}
	s, err := b.stoppedService(ctx, itemRule)
	if err != nil {
		return err
	}
	var ours drained
	var theirs time.Duration
	return b.rounds(0, func() {
		bare.add(perSecond(rows, ours.took()), perSecond(rows, theirs))
		spent.add(ours.spent, rows)
	}, func() (err error) {
		theirs, err = b.unlinkAll(ctx, 1)
		return err
	}, func() (err error) {
		if _, err = b.items.write(ctx, rows, 100); err == nil {
			ours, err = b.drainDeletions(ctx, s)
		}
		return err
	})
}

// useCluster has the rest of the line use a new cluster, with the slots shared evenly and no replicas.
func (b *bench) useCluster(ctx context.Context, masters int) error {
	var (
		cluster []*localserver.Process
		addrs   []string
		nodes   []*redis.Client
	)
	for i := range masters {
		master, err := localserver.StartRedis(ctx, "8", "--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1")
		if err != nil {
			return err
		}
		node := redis.NewClient(&redis.Options{Addr: master.Addr()})
		b.atEnd = append(b.atEnd, master.Close, func() { _ = node.Close() })
		_, err = node.Pipelined(ctx, func(p redis.Pipeliner) error {
			p.Do(ctx, "CLUSTER", "SET-CONFIG-EPOCH", i+1)
			p.ClusterAddSlotsRange(ctx, i*keyspace.Slots/masters, (i+1)*keyspace.Slots/masters-1)
			for _, addr := range addrs {
				host, port, _ := net.SplitHostPort(addr)
				p.ClusterMeet(ctx, host, port)
			}
			return nil
		})
		if err != nil {
			return err
		}
		cluster, addrs, nodes = append(cluster, master), append(addrs, master.Addr()), append(nodes, node)
	}
	for _, node := range nodes {
		err := await(ctx, "the cluster to form", 50*time.Millisecond, func() (bool, error) {
			info, err := node.ClusterInfo(ctx).Result()
			return strings.Contains(info, "cluster_state:ok"), err
		})
		if err != nil {
			return err
		}
	}
	single, client := b.rdb, redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, ReadTimeout: time.Minute})
	b.rdb, b.cluster = client, cluster
	b.atEnd = append(b.atEnd, func() { b.rdb, b.cluster = single, nil }, func() { _ = client.Close() })
	return nil
}

// masters returns the processes of the Redis that the line uses.
func (b *bench) masters() []*localserver.Process {
	if b.cluster == nil {
		return []*localserver.Process{b.redis}
	}
	return b.cluster
}

// redisTime returns the CPU time that the masters have used together.
func (b *bench) redisTime() (sum time.Duration, err error) {
	for _, master := range b.masters() {
		spent, err := parts{partRedis: master}.spentSince(nil)
		if err != nil {
			return 0, err
		}
		sum += spent[partRedis]
	}
	return sum, nil
}
