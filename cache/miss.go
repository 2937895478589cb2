package cache

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/outage"
)

const (
	// pollInterval is the mean pause between tries while another process loads.
	pollInterval = 50 * time.Millisecond
	// maxHolders is how many holders a read waits for in turn. If none leaves a
	// value, as when Redis is full or the slot is migrating, the read tries a
	// direct load rather than starve behind processes that are quicker to the lock.
	maxHolders = 3
)

// miss is a read whose first look did not find all of its keys.
type miss struct {
	*textCache
	keys []string
	load loader

	found    map[string]string
	outcomes map[string]Outcome  // of the keys that are settled, found or not
	awaited  map[string][]string // for each key, the tokens that have held its lock
	lost     map[string]bool     // the keys for which Redis is not usable
}

func (s *textCache) newMiss(keys []string, load loader) *miss {
	return &miss{textCache: s, keys: keys, load: load, found: map[string]string{}, outcomes: map[string]Outcome{}}
}

// lose leaves keys to a direct load.
func (m *miss) lose(keys ...string) {
	for _, key := range keys {
		if m.lost == nil {
			m.lost = map[string]bool{}
		}
		m.lost[key] = true
	}
}

// run settles every key, or returns an error.
func (m *miss) run(ctx context.Context) (err error) {
	usable := len(m.lost) < len(m.keys)
	if usable {
		err = m.coordinate(ctx)
	}
	// Last, so that the limit on direct loads costs the other keys nothing.
	if err == nil && len(m.lost) > 0 {
		err = m.loadDirect(ctx, m.pending())
	}
	if usable {
		m.client.countMisses(ctx, len(m.outcomes)-len(m.found))
	}
	for _, key := range m.keys {
		if outcome, settled := m.outcomes[key]; settled {
			m.report(outcome)
		} else {
			m.report(outcomeOf(err))
		}
	}
	return err
}

func (m *miss) pending() []string {
	return slices.DeleteFunc(slices.Clone(m.keys), func(key string) bool { return m.outcomes[key] != "" })
}

// leasable returns the pending keys that are not lost.
func (m *miss) leasable() []string {
	return slices.DeleteFunc(m.pending(), func(key string) bool { return m.lost[key] })
}

// settle takes the keys' values from texts. A key that is not there has no row.
func (m *miss) settle(outcome Outcome, texts map[string]string, keys ...string) {
	for _, key := range keys {
		m.outcomes[key] = outcome
		if text, found := texts[key]; found {
			m.found[key] = text
		}
	}
}

func (m *miss) loadDirect(ctx context.Context, keys []string) error {
	return m.client.direct(ctx, func() error {
		texts, err := m.load(ctx, keys)
		if err == nil {
			m.settle(Direct, texts, keys...)
		}
		return err
	})
}

func (m *miss) coordinate(ctx context.Context) error {
	if m.client.blocked(ctx) {
		return ErrTooManyMisses
	}
	m.settle(Filtered, nil, m.absent(ctx, m.leasable()...)...)
	for keys := m.leasable(); len(keys) > 0; keys = m.leasable() {
		held, err := m.try(ctx, keys)
		if err != nil {
			return err
		}
		// Only after its own loads, so that two batches never wait for each other.
		if err := m.await(ctx, held); err != nil {
			return err
		}
	}
	return nil
}

// try asks for the keys' leases, and loads the keys whose lease it gets. It
// returns the keys that others are loading, by token.
func (m *miss) try(ctx context.Context, keys []string) (held map[string][]string, err error) {
	f := m.newFlight()
	defer f.end(ctx)
	gets := make([]*redis.StringCmd, len(keys))
	// The GET follows the lock, since the last holder may have only just stored.
	holders, failed := f.acquire(ctx, keys, func(p redis.Pipeliner, i int) { gets[i] = p.Get(ctx, keys[i]) })
	var won []string
	held = map[string][]string{}
	for i, key := range keys {
		switch holder := holders[i]; {
		case failed.of(i) != nil:
			m.lose(key)
		case gets[i].Err() == nil:
			m.found[key], m.outcomes[key] = gets[i].Val(), Shared
		case holder == lease.NotFound:
			m.settle(CachedNotFound, nil, key)
		case holder == f.token:
			won = append(won, key)
		default:
			held[holder] = append(held[holder], key)
		}
	}
	texts, err := f.loadAndStore(ctx, won, m.load)
	if err == nil {
		m.settle(Loaded, texts, won...)
	}
	return held, err
}

// await takes what the loads in this process give, and pauses for the others.
//
// A load is joined by the token that Redis showed after this read began, never
// by key. Its lease then still stood, so no invalidation from any process lies
// between the start of that load and the start of this read.
func (m *miss) await(ctx context.Context, held map[string][]string) error {
	var elsewhere, starved []string
	for token, keys := range held {
		for _, key := range keys {
			if m.waitedTooLong(key, token) {
				starved = append(starved, key)
			}
		}
		if f, here := m.flights.Load(token); !here {
			elsewhere = append(elsewhere, keys...)
		} else if err := m.join(ctx, f.(*flight), keys); err != nil {
			return err
		}
	}
	if starved = slices.DeleteFunc(starved, func(key string) bool { return m.outcomes[key] != "" }); len(starved) > 0 {
		if err := m.loadDirect(ctx, starved); !errors.Is(err, ErrOverloaded) {
			return err
		}
	}
	if len(elsewhere) == 0 {
		return nil
	}
	return outage.Sleep(ctx, pollInterval*4/5+rand.N(pollInterval*2/5))
}

// waitedTooLong notes who holds a key's lock, and reports whether more than maxHolders have.
func (m *miss) waitedTooLong(key, token string) bool {
	if m.awaited == nil {
		m.awaited = map[string][]string{}
	}
	if tokens := m.awaited[key]; len(tokens) <= maxHolders && !slices.Contains(tokens, token) {
		m.awaited[key] = append(tokens, token)
	}
	return len(m.awaited[key]) > maxHolders
}

// join leaves pending the keys that the flight did not load.
func (m *miss) join(ctx context.Context, f *flight, keys []string) error {
	select {
	case <-f.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	for _, key := range keys {
		if !f.loaded[key] {
			continue
		}
		if f.err != nil {
			return f.err
		}
		m.settle(Shared, f.texts, key)
	}
	return nil
}
