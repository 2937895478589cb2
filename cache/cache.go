package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Off turns off a TTL, Jitter or NotFoundTTL, where zero asks for the default.
const Off = -1

// Values configures a [Cache]. The zero value caches JSON for an hour.
type Values[V any] struct {
	Rule Rule
	// Codec defaults to [JSON].
	Codec Codec[V]

	// TTL defaults to an hour. Each key's is drawn evenly from TTL ± Jitter.
	TTL time.Duration
	// Jitter is a fraction of TTL, 0.1 by default.
	Jitter float64
	// NotFoundTTL is how long a missing row is remembered, 10 s by default.
	NotFoundTTL time.Duration
	// RefreshAhead, if set, reloads a hot key in the background once it has less
	// than this to live. One hit in 16 looks at the key's TTL, so a key that is
	// read 50 times in that span is almost sure to be refreshed. A loader may
	// then run after the read that it was given to has returned.
	RefreshAhead time.Duration

	// Fallback, if set, answers in place of ErrOverloaded. Its values are not stored.
	Fallback func(ctx context.Context, key string) (V, error)
}

// Cache reads values of one type, each held in a Redis string. It is safe for
// concurrent use. Every reader gets a copy of the value of its own.
type Cache[V any] struct {
	*textCache
	codec    Codec[V]
	fallback func(ctx context.Context, key string) (V, error)
}

// New returns a cache that uses a client.
func New[V any](client *Client, o Values[V]) (*Cache[V], error) {
	r, err := newRule(client, o.Rule)
	if err != nil {
		return nil, err
	}
	life, err := o.lifetimes()
	if err != nil {
		return nil, err
	}
	if o.Codec == nil {
		o.Codec = JSON[V]{}
	}
	return &Cache[V]{textCache: &textCache{rule: r, lifetimes: life}, codec: o.Codec, fallback: o.Fallback}, nil
}

// lifetimes fills in the defaults, and turns Off into zero.
func (o Values[V]) lifetimes() (lifetimes, error) {
	if o.TTL < Off || o.NotFoundTTL < Off || o.RefreshAhead < 0 {
		return lifetimes{}, errors.New("cache: a duration in Values is negative; leave it zero for the default")
	}
	if o.Jitter != Off && !(o.Jitter >= 0 && o.Jitter < 1) {
		return lifetimes{}, fmt.Errorf("cache: Values.Jitter is %v; it is a fraction of the TTL under 1, such as 0.1", o.Jitter)
	}
	l := lifetimes{
		ttl:          max(0, cmp.Or(o.TTL, time.Hour)),
		jitter:       max(0, cmp.Or(o.Jitter, 0.1)),
		notFoundTTL:  max(0, cmp.Or(o.NotFoundTTL, 10*time.Second)),
		refreshAhead: o.RefreshAhead,
	}
	if shortest := time.Duration(float64(l.ttl) * (1 - l.jitter)); l.refreshAhead > 0 && l.refreshAhead >= shortest {
		return lifetimes{}, fmt.Errorf("cache: Values.RefreshAhead is %v; it needs a TTL that is longer, less its jitter", l.refreshAhead)
	}
	return l, nil
}

// Get returns a key's value, calling load if it has to. If there is no such row,
// load returns [ErrNotFound], and so does Get.
//
// While another read loads the key, Get waits for its value, until ctx ends.
// Reads in one process share a load's error too, unless it was cancelled.
func (c *Cache[V]) Get(ctx context.Context, key string, load func(context.Context) (V, error)) (value V, err error) {
	if isServing(ctx) {
		return load(ctx)
	}
	text, hit, usable, err := c.get(ctx, key)
	if err != nil {
		c.report(Failed)
		return value, err
	}
	if hit {
		c.report(Hit)
		if c.sampled() {
			c.refresh(ctx, []string{key}, c.loadOne(load))
		}
		return c.decode(text)
	}
	m := c.newMiss([]string{key}, c.loadOne(load))
	if !usable {
		m.lose(key)
	}
	if err = m.run(ctx); errors.Is(err, ErrOverloaded) && c.fallback != nil {
		return c.fallback(ctx, key)
	}
	if err != nil {
		return value, err
	}
	if text, found := m.found[key]; found {
		return c.decode(text)
	}
	return value, ErrNotFound
}

// GetMany returns the values of those keys that have a row. It calls load with
// the keys that it has to load, usually once, and load leaves out those that
// have no row. With an error, GetMany returns the values that it did get.
func (c *Cache[V]) GetMany(ctx context.Context, keys []string, load func(ctx context.Context, keys []string) (map[string]V, error)) (map[string]V, error) {
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	if isServing(ctx) {
		return load(ctx, keys)
	}
	values := make(map[string]V, len(keys))
	hits, lost, err := c.getMany(ctx, keys)
	if err != nil {
		for range keys {
			c.report(Failed)
		}
		return values, err
	}
	var missed, hot []string
	for _, key := range keys {
		if _, hit := hits[key]; !hit {
			missed = append(missed, key)
			continue
		}
		c.report(Hit)
		if c.sampled() {
			hot = append(hot, key)
		}
	}
	c.refresh(ctx, hot, c.loadMany(load))
	m := c.newMiss(missed, c.loadMany(load))
	m.lose(lost...)
	if err = m.run(ctx); errors.Is(err, ErrOverloaded) && c.fallback != nil {
		err = c.fallBack(ctx, m.pending(), values)
	}
	return values, cmp.Or(err, c.decodeInto(values, hits), c.decodeInto(values, m.found))
}

// Invalidate is for after a commit that inserted, changed or deleted the keys'
// rows. A read that starts after it has returned, in any process, sees that commit.
// It also adds the keys to the bloom filter. If it fails, the service still
// does the same a moment later. On a cluster, a master that fails does not keep
// it from the keys of the others.
func (c *Cache[V]) Invalidate(ctx context.Context, keys ...string) error {
	return c.invalidate(ctx, keys, keys...)
}

// AddToFilter is for before an insert, so that the bloom filter does not deny
// the row between the commit and Invalidate. Call Invalidate all the same: the
// key may be cached as not found, or a new filter may be built before the commit.
func (c *Cache[V]) AddToFilter(ctx context.Context, keys ...string) error {
	return c.addToFilter(ctx, keys...)
}

func (c *Cache[V]) fallBack(ctx context.Context, keys []string, values map[string]V) error {
	for _, key := range keys {
		value, err := c.fallback(ctx, key)
		if err == nil {
			values[key] = value
		} else if !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}

func (c *Cache[V]) decode(text string) (V, error) {
	value, err := c.codec.Decode(text)
	if err != nil {
		return value, fmt.Errorf("cache: a value of rule %q does not decode as %T; check the Codec against the rule's type: %w", c.config.Name, value, err)
	}
	return value, nil
}

func (c *Cache[V]) decodeInto(values map[string]V, texts map[string]string) (first error) {
	for key, text := range texts {
		if value, err := c.decode(text); err == nil {
			values[key] = value
		} else if first == nil {
			first = err
		}
	}
	return first
}

func (c *Cache[V]) loadOne(load func(context.Context) (V, error)) loader {
	return c.loadMany(func(ctx context.Context, keys []string) (map[string]V, error) {
		value, err := load(ctx)
		if errors.Is(err, ErrNotFound) {
			return nil, nil
		}
		return map[string]V{keys[0]: value}, err
	})
}

func (c *Cache[V]) loadMany(load func(context.Context, []string) (map[string]V, error)) loader {
	return func(ctx context.Context, keys []string) (map[string]string, error) {
		began := time.Now()
		values, err := load(ctx, slices.Clone(keys))
		c.client.opts.Hooks.load(c.config.Name, began, err)
		if errors.Is(err, ErrNotFound) {
			// Not wrapped: a read that shares this load would take it to be about its own key.
			return nil, errors.New("cache: the loader of GetMany returned ErrNotFound; leave the keys that have no row out of its map instead")
		}
		if err != nil {
			return nil, err
		}
		texts := make(map[string]string, len(keys))
		for _, key := range keys {
			if value, found := values[key]; found {
				if texts[key], err = c.codec.Encode(value); err != nil {
					return nil, fmt.Errorf("cache: encoding a %T: %w", value, err)
				}
			}
		}
		return texts, nil
	}
}
