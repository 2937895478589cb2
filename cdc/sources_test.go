package cdc_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
)

// steady sends a batch, and another as it drains. It returns the sink's error.
type steady struct{ partition int }

func (s steady) Run(ctx context.Context, sink cdc.Sink) error {
	if err := sink.Apply(ctx, cdc.Batch{Partition: s.partition}); err != nil {
		return err
	}
	<-ctx.Done()
	return sink.Apply(context.WithoutCancel(ctx), cdc.Batch{Partition: s.partition})
}

func TestSourcesNameTheirBatchesAndDrainTogether(t *testing.T) {
	full := errors.New("the sink is full")
	for failure, want := range map[error]map[string][]int{nil: {"east": {1, 1}, "west": {2, 2}}, full: {"east": {1, 1}, "west": {2}}} {
		ctx, cancel := context.WithCancel(t.Context())
		var mu sync.Mutex
		got := map[string][]int{}
		err := cdc.Sources{"east": steady{1}, "west": steady{2}}.Run(ctx, cdc.SinkFunc(func(_ context.Context, b cdc.Batch) error {
			mu.Lock()
			defer mu.Unlock()
			if got[b.Source] = append(got[b.Source], b.Partition); failure == nil && len(got) == 2 {
				cancel()
			}
			return map[string]error{"west": failure}[b.Source]
		}))
		cancel()
		require.ErrorIs(t, err, failure)
		assert.Equal(t, want, got)
	}
}
