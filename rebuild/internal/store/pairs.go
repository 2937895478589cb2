package store

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"
)

// pair is a command that removes a key and its lock at once. It points to the names, so that it can be used again for others.
type pair struct {
	lock, key string
	cmd       *redis.IntCmd
}

// pairs is one master's part of some keys. It is kept for later ones, since making a command costs as much as sending it.
type pairs struct {
	// all begins with those of cmds.
	all  []*pair
	cmds []redis.Cmder
	err  error
}

func (ps *pairs) add(lock, key string) {
	if len(ps.cmds) == len(ps.all) {
		p := new(pair)
		p.cmd = redis.NewIntCmd(context.Background(), cmdUnlink, &p.lock, &p.key)
		ps.all = append(ps.all, p)
	}
	p := ps.all[len(ps.cmds)]
	p.lock, p.key, ps.cmds = lock, key, append(ps.cmds, p.cmd)
	p.cmd.SetVal(0)
	p.cmd.SetErr(nil)
}

func (ps *pairs) send(ctx context.Context, master *redis.Client) {
	pipe := master.Pipeline()
	_ = pipe.BatchProcess(ctx, ps.cmds...) // It only queues the commands.
	_, ps.err = pipe.Exec(ctx)
}

func (s *Store) takePairs() *pairs {
	ps, ok := s.sparePairs.Get().(*pairs)
	if !ok {
		return new(pairs)
	}
	ps.cmds = ps.cmds[:0]
	return ps
}

// unlinkPairs sends each master of a cluster its [pairs], and counts the keys that had a value or a lock. It follows no redirection.
// It returns the keys, with their locks, of each master where a command failed, and all of them if it cannot address the masters.
func (s *Store) unlinkPairs(ctx context.Context, locks, keys []string) (found int, locksLeft, keysLeft []string) {
	cluster, ok := s.rdb.(*redis.ClusterClient)
	if !ok {
		return 0, locks, keys
	}
	// A proxy may take a command apart.
	if hidden, err := s.shards.Hidden(ctx); hidden || err != nil {
		return 0, locks, keys
	}
	byMaster := map[*redis.Client]*pairs{}
	for i, key := range keys {
		master, err := cluster.MasterForKey(ctx, key)
		if err != nil {
			return 0, locks, keys
		}
		ps := byMaster[master]
		if ps == nil {
			ps = s.takePairs()
			byMaster[master] = ps
		}
		ps.add(locks[i], key)
	}
	var sent sync.WaitGroup
	for master, ps := range byMaster {
		sent.Go(func() { ps.send(ctx, master) })
	}
	sent.Wait()
	for _, ps := range byMaster {
		for _, p := range ps.all[:len(ps.cmds)] {
			if found += int(min(1, p.cmd.Val())); ps.err != nil {
				locksLeft, keysLeft = append(locksLeft, p.lock), append(keysLeft, p.key)
			}
		}
		s.sparePairs.Put(ps)
	}
	return found, locksLeft, keysLeft
}
