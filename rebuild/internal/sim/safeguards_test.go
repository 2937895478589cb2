package sim

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// safeguards are the steps of the protocol that a run takes out. Their zero value takes out none.
type safeguards struct {
	fence, revoke, deleteInDoubt, replay bool
	// tokenCheck is the test in a script that is to hold always.
	tokenCheck, always string
}

func (s safeguards) edit(source string) string {
	if s.tokenCheck == "" {
		return source
	}
	return strings.Replace(source, s.tokenCheck, s.always, 1)
}

func (s safeguards) from(cache write.Cache) write.Cache { return weakened{cache, s} }

type weakened struct {
	write.Cache
	without safeguards
}

func (c weakened) Invalidate(ctx context.Context, keys []string) error {
	if c.without.revoke {
		return c.Cache.Discard(ctx, keys)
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

func TestEachSafeguardIsMissedWhenTakenOut(t *testing.T) {
	for name, without := range map[string]safeguards{
		"the fence":                 {fence: true},
		"the revoke":                {revoke: true},
		"the worker's token check":  {tokenCheck: "holders[i] == token", always: "true"},
		"the client's token check":  {tokenCheck: "redis.call('GET', KEYS[1]) ~= ARGV[1] then\n  return 0", always: "false then\n  return 0"},
		"delete when in doubt":      {deleteInDoubt: true},
		"the replay after a rewind": {replay: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			weak, whole := newSimulator(t, without), newSimulator(t, safeguards{})
			for seed := range uint64(1000) {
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
