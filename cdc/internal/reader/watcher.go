package reader

import (
	"context"
	"sync"
)

// RunWatcher runs a watcher, whose error ends a connection, until the returned function is called.
func RunWatcher(ctx context.Context, watch func(context.Context) error, disconnect context.CancelCauseFunc) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { disconnect(watch(ctx)) })
	return func() {
		cancel()
		running.Wait()
	}
}
