package cdc

import (
	"context"
	"errors"
	"sync"
)

// Named returns a sink that passes on each batch with a [Batch.Source].
func Named(source string, sink Sink) Sink {
	return SinkFunc(func(ctx context.Context, batch Batch) error {
		batch.Source = source
		return sink.Apply(ctx, batch)
	})
}

// Sources is the [Source] of several MySQL servers. It has each one's, by the server's name.
type Sources map[string]Source

// Run runs them side by side, and names each batch. If one fails, the others drain.
func (all Sources) Run(ctx context.Context, sink Sink) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var (
		running  sync.WaitGroup
		mu       sync.Mutex
		failures error
	)
	for name, source := range all {
		running.Go(func() {
			defer stop()
			err := source.Run(ctx, Named(name, sink))
			mu.Lock()
			defer mu.Unlock()
			failures = errors.Join(failures, err)
		})
	}
	running.Wait()
	return failures
}
