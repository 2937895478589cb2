package store

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/bigkey"
	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// itemsPerAppend is even, so that it keeps pairs together.
const itemsPerAppend = 1000

var (
	//go:embed append.lua
	appendSource string
	appendScript = redis.NewScript(appendSource)
	//go:embed swap.lua
	swapSource string
	swapScript = redis.NewScript(swapSource)
)

// stage implements [write.Stage].
type stage struct {
	store      *Rule
	token, key string
	name       string
	heldAt     time.Time
	members    int
}

// Stage implements [write.Cache].
func (s *Rule) Stage(token, key string) write.Stage {
	return &stage{store: s, token: token, key: key}
}

func (g *stage) Append(ctx context.Context, items []string) error {
	if err := g.hold(ctx); err != nil {
		return err
	}
	keys := []string{lease.Lock(g.key), g.name}
	for chunk := range slices.Chunk(items, itemsPerAppend) {
		members, err := appendScript.Run(ctx, g.store.rdb, keys, appendItems([]any{g.token, g.store.commands.count, g.store.commands.add, g.members}, chunk)...).Int()
		if err != nil {
			return err
		}
		if members < 0 {
			return write.ErrRefused
		}
		g.members = members
	}
	return nil
}

func (g *stage) hold(ctx context.Context) (err error) {
	switch {
	case g.name == "":
		g.name, err = g.store.bin.Reserve(ctx, g.key)
	case time.Since(g.heldAt) > bigkey.HoldTime/10:
		err = g.store.bin.Hold(ctx, g.name)
	default:
		return nil
	}
	g.heldAt = time.Now()
	return err
}

// Finish gives a big collection a deadline in place of its TTL.
func (g *stage) Finish(ctx context.Context, last write.Value) (write.Outcome, error) {
	defer g.Abandon(ctx)
	s, ttl := g.store, last.TTL
	if err := g.Append(ctx, last.Items); errors.Is(err, write.ErrRefused) {
		return write.Refused, nil
	} else if err != nil {
		return write.Refused, err
	}
	if g.members > s.options.Members {
		if err := s.deadlines.Set(ctx, g.key, ttl); err != nil {
			return write.Refused, err
		}
		ttl = 0
	}
	aside, err := s.bin.Reserve(ctx, g.key)
	if err != nil {
		return write.Refused, err
	}
	keys := []string{lease.Lock(g.key), g.key, g.name, aside}
	letter, err := swapScript.Run(ctx, s.rdb, keys, g.token, g.members, ttl.Milliseconds(), s.drainAbove, s.commands.count).Text()
	if err != nil {
		return write.Refused, err
	}
	_ = s.bin.Release(ctx, aside) // Otherwise it is drained when its hold ends.
	return write.Outcome(letter[0]), nil
}

// Abandon leaves what was built to the bin.
func (g *stage) Abandon(ctx context.Context) {
	if g.name != "" {
		_ = g.store.bin.Release(ctx, g.name) // Otherwise it is drained when its hold ends.
	}
}
