package cache

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/outage"
)

const (
	// noMaster stands for the address of a slot's master before the slots are
	// loaded, and while the cluster says that the master has failed.
	noMaster = ""
	// watchInterval is how often the slots are reloaded while a breaker is open.
	watchInterval = time.Second
)

// clusterClient is a *redis.ClusterClient, or a type that embeds one.
type clusterClient interface {
	redis.UniversalClient
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ReloadState(ctx context.Context)
}

// masters keeps a breaker for each master of a cluster.
type masters struct {
	client *Client
	rdb    clusterClient
	loaded atomic.Bool // go-redis has the slots, so MasterForKey does not wait

	mu        sync.RWMutex
	byAddr    map[string]*master
	open      int
	stopWatch context.CancelFunc
}

type master struct {
	breaker
	slot atomic.Int64 // the last that it was asked for
	open bool         // guarded by masters.mu
}

// guard runs send behind the breaker of a key's master.
func (ms *masters) guard(ctx context.Context, key string, send func() error) error {
	if err := ms.ready(ctx); err != nil {
		return err
	}
	addr, err := ms.locate(ctx, key)
	return ms.at(ctx, addr, keyspace.Slot(key)).run(func() error {
		if err != nil {
			return err
		}
		return send()
	})
}

// ready has go-redis load the slots, if it never has.
func (ms *masters) ready(ctx context.Context) error {
	if err := ended(ctx); err != nil || ms.loaded.Load() {
		return err
	}
	return ms.at(ctx, noMaster, 0).run(func() error {
		if _, err := ms.locate(ctx, ""); !ms.loaded.Load() {
			return err
		}
		return nil
	})
}

// locate returns the address of a key's master, or noMaster and the reason.
func (ms *masters) locate(ctx context.Context, key string) (string, error) {
	node, err := ms.rdb.MasterForKey(ctx, key)
	if !ms.loaded.Load() && (err == nil || errors.Is(err, redis.ErrClusterTopologyUnhealthy)) {
		ms.loaded.Store(true)
	}
	if err != nil {
		return noMaster, err
	}
	return node.Options().Addr, nil
}

// at returns the master at an address, and notes a slot that it serves.
func (ms *masters) at(ctx context.Context, addr string, slot int) *master {
	ms.mu.RLock()
	m := ms.byAddr[addr]
	ms.mu.RUnlock()
	if m == nil {
		if ms.loaded.Load() {
			ms.sweep(ctx) // A new master has often replaced another.
		}
		ms.mu.Lock()
		defer ms.mu.Unlock()
		if m = ms.byAddr[addr]; m == nil {
			m = &master{}
			m.breaker = newBreaker(ms.client.opts, func(open bool, cause error) { ms.changed(addr, m, open, cause) })
			ms.byAddr[addr] = m
		}
	}
	m.slot.Store(int64(slot))
	return m
}

func (ms *masters) changed(addr string, m *master, open bool, cause error) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.byAddr[addr] != m {
		return // The call outlasted its master.
	}
	switch log := ms.client.opts.Logger; {
	case open && addr == noMaster:
		log.Warn("Redis has no master for some keys; their reads go to the loader, within the limit", "error", cause)
	case open:
		log.Warn("a Redis master does not answer; reads of its keys go to the loader, within the limit", "master", addr, "error", cause)
	case addr == noMaster:
		log.Info("Redis is back")
	default:
		log.Info("a Redis master is back", "master", addr)
	}
	ms.setOpen(m, open)
}

// setOpen needs ms.mu.
func (ms *masters) setOpen(m *master, open bool) {
	if m.open = open; open {
		if ms.open++; ms.open == 1 {
			ctx, stop := context.WithCancel(ms.client.lifetime)
			ms.stopWatch = stop
			ms.client.spawn(func() { ms.watch(ctx) })
			ms.client.opts.Hooks.breaker(true)
		}
	} else if ms.open--; ms.open == 0 {
		ms.stopWatch()
		ms.client.opts.Hooks.breaker(false)
	}
}

// watch looks for a failover. go-redis learns of one from a command's failure, and an open breaker sends none.
func (ms *masters) watch(ctx context.Context) {
	for {
		ms.rdb.ReloadState(ctx)
		if outage.Sleep(ctx, watchInterval) != nil {
			return
		}
		ms.sweep(ctx)
	}
}

// sweep forgets each master whose last slot has gone to another. One that still has slots gets a new breaker.
func (ms *masters) sweep(ctx context.Context) {
	ms.mu.RLock()
	known := maps.Clone(ms.byAddr)
	ms.mu.RUnlock()
	for addr, m := range known {
		if heir, err := ms.locate(ctx, keyspace.Tag(int(m.slot.Load()))); err == nil && heir != addr {
			ms.forget(addr, m, heir)
		}
	}
}

func (ms *masters) forget(addr string, m *master, heir string) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.byAddr[addr] != m {
		return
	}
	delete(ms.byAddr, addr)
	if !m.open {
		return
	}
	if log := ms.client.opts.Logger; addr == noMaster {
		log.Info("Redis has a master for those keys again", "master", heir)
	} else {
		log.Info("a Redis master has been replaced", "master", addr, "by", heir)
	}
	ms.setOpen(m, false)
}
