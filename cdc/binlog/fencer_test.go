package binlog

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/fence"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/reader"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
)

// fenceSteadily returns the batches that come of some changes, which are so far apart and already readable. Each has a mark.
func fenceSteadily(t *testing.T, apart time.Duration, changes int) (batches []cdc.Batch) {
	synctest.Test(t, func(t *testing.T) {
		sink := cdc.SinkFunc(func(_ context.Context, b cdc.Batch) error {
			batches = append(batches, b)
			b.Ack()
			return nil
		})
		p := newPipeline(t.Context(), Options{Logger: slog.New(slog.DiscardHandler)}, reader.NewMonitor(), sink, t.Fail)
		p.sent = &position{}
		out, err := newBatcher(p.sent, func(logpos.Coordinate) bool { return false })
		require.NoError(t, err)
		ctx, stop := context.WithCancel(t.Context())
		source, err := fence.NewSource(ctx, &server.Server{MariaDB: true}) // That needs no connection.
		require.NoError(t, err)
		f := &fencer{pipeline: p, source: source, passed: &fence.Target{At: at(100)}}
		go func() { assert.ErrorIs(t, f.run(ctx, out), context.Canceled) }()
		for range changes {
			time.Sleep(apart)
			synctest.Wait()
			require.NoError(t, out.add(ctx, []cdc.Change{{Origin: cdc.Origin{Time: time.Now()}}}, &transaction{}, at(100)))
			out.markAt(time.Now())
		}
		time.Sleep(time.Second)
		stop()
		synctest.Wait()
		require.NoError(t, p.delivery.finish(t.Context(), p.saver.tracker.Load()))
	})
	return batches
}

func TestOnlyTheFirstMarkIsNotRoutine(t *testing.T) {
	batches := fenceSteadily(t, time.Second, 2)
	require.Len(t, batches, 2)
	assert.Equal(t, []bool{false, true}, []bool{batches[0].Routine, batches[1].Routine})
}
