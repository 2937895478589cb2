package outage

import (
	"context"
	"sync"
	"time"
)

// Sleep pauses for d, and returns early with an error if ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Poll asks at once and then after each pause, and returns the error of the first answer that says done.
func Poll(ctx context.Context, pause time.Duration, ask func() (done bool, err error)) error {
	for {
		if done, err := ask(); done {
			return err
		}
		if err := Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// Every runs a task after each pause, until it fails or ctx ends.
func Every(ctx context.Context, pause time.Duration, task func() error) (err error) {
	for err == nil {
		if err = Sleep(ctx, pause); err == nil {
			err = task()
		}
	}
	return err
}

// Signal wakes whoever waits on a channel with room for one, now or later.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Tick calls tick in the background, at each interval, until stop is called, which waits for it.
func Tick(ctx context.Context, interval time.Duration, tick func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var ticking sync.WaitGroup
	ticking.Go(func() {
		for ticks := time.Tick(interval); ; {
			select {
			case <-ticks:
				tick(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
	return func() { cancel(); ticking.Wait() }
}
