package sim

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// safeguards are the steps of the protocol that a run takes out. Their zero value takes out none.
type safeguards struct {
	fence, revoke, deleteInDoubt, replay, evidence, firstStart, notify bool
	// compare is the recheck's look at what Redis holds.
	compare bool
	// These are the index's: the PING before each look, the confirming of the masters, and the tracking of locks.
	sync, confirm, locks bool
	// These are for shards: that a table which fails has not said "no row", and the wait after a table has joined.
	everyTable, joinWait bool
	// tokenCheck is the test in a script that is to hold always.
	tokenCheck, always string
}

func (s safeguards) edit(source string) string {
	if s.tokenCheck == "" {
		return source
	}
	return strings.Replace(source, s.tokenCheck, s.always, 1)
}

func (s safeguards) from(cache write.Cache) write.Cache { return weakened{cache, s, new(sync.Map)} }

type weakened struct {
	write.Cache
	without safeguards
	stored  *sync.Map
}

func (c weakened) Put(ctx context.Context, token string, values []write.Value) ([]write.Outcome, error) {
	for _, v := range values {
		c.stored.Store(v.Key, strings.Join(v.Items, ""))
	}
	return c.Cache.Put(ctx, token, values)
}

func (c weakened) Read(ctx context.Context, keys []string, visit func(at int, value string)) error {
	if !c.without.compare {
		return c.Cache.Read(ctx, keys, visit)
	}
	for at, key := range keys {
		value, _ := c.stored.Load(key)
		visit(at, value.(string))
	}
	return nil
}

func (c weakened) Invalidate(ctx context.Context, keys []string) (int, error) {
	if c.without.revoke {
		return 0, c.Cache.Discard(ctx, keys)
	}
	return c.Cache.Invalidate(ctx, keys)
}

// Discard is called only for keys whose rebuild did not finish.
func (c weakened) Discard(ctx context.Context, keys []string) error {
	if c.without.deleteInDoubt {
		return nil
	}
	return c.Cache.Discard(ctx, keys)
}

func (c weakened) Publish(ctx context.Context, channel, message string) error {
	if c.without.notify {
		return nil
	}
	return c.Cache.Publish(ctx, channel, message)
}

func TestEachSafeguardIsMissedWhenTakenOut(t *testing.T) {
	// Each search begins at a seed that has shown it, which saves time until the code's calls change.
	for name, c := range map[string]struct {
		without safeguards
		from    uint64
	}{
		"the fence":                     {safeguards{fence: true}, 28},
		"the revoke":                    {safeguards{revoke: true}, 138},
		"the worker's token check":      {safeguards{tokenCheck: "holders[i] == token", always: "true"}, 1775},
		"the client's token check":      {safeguards{tokenCheck: "redis.call('GET', KEYS[1]) ~= ARGV[1] then\n  return 0", always: "false then\n  return 0"}, 1055},
		"delete when in doubt":          {safeguards{deleteInDoubt: true}, 68},
		"the replay after a rewind":     {safeguards{replay: true}, 323},
		"the evidence of the log":       {safeguards{evidence: true}, 22},
		"the sweep of an evicted state": {safeguards{firstStart: true}, 2034},
		"the ping for notices":          {safeguards{sync: true}, 96},
		"the confirming of the masters": {safeguards{confirm: true}, 330},
		"the message to subscribers":    {safeguards{notify: true}, 1},
		"the answer of every table":     {safeguards{everyTable: true}, 616},
		"the wait for a new table":      {safeguards{joinWait: true}, 12096},
		"the recheck's comparison":      {safeguards{compare: true}, 3002},
		"the tracking of locks":         {safeguards{locks: true}, 946},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			weak, whole := newSimulator(t, c.without), newSimulator(t, safeguards{})
			step := uint64(1)
			if c.without.everyTable || c.without.joinWait {
				step = shardedEvery
			}
			for seed := c.from; seed < c.from+1000*step; seed += step {
				if err := weak.run(seed, nil); err != nil && strings.Contains(err.Error(), "the watermark has passed a later commit") {
					t.Logf("seed %d: %v", seed, err)
					require.NoError(t, whole.run(seed, nil), "the same seed with nothing taken out")
					return
				}
			}
			t.Error("no seed shows a stale key")
		})
	}
}
