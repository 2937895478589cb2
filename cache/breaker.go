package cache

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
	"github.com/sony/gobreaker/v2"

	"github.com/rebuilder/rebuilder/bloomsync"
)

// breaker stands before one server.
type breaker struct {
	circuit *gobreaker.CircuitBreaker[struct{}]
}

// newBreaker returns a breaker that tells changed when it opens, and why, and when it closes.
func newBreaker(o Options, changed func(open bool, cause error)) breaker {
	var last error // guarded by the circuit's lock
	return breaker{gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     o.BreakerCooldown,
		ReadyToTrip: func(c gobreaker.Counts) bool { return int(c.ConsecutiveFailures) >= o.BreakerFailures },
		IsSuccessful: func(err error) bool {
			last = err
			return !isOutage(err)
		},
		IsExcluded: func(err error) bool { return errors.Is(err, context.Canceled) },
		OnStateChange: func(_ string, from, to gobreaker.State) {
			if from == gobreaker.StateClosed || to == gobreaker.StateClosed {
				changed(from == gobreaker.StateClosed, last)
			}
		},
	})}
}

// newSoleBreaker returns the breaker of a Redis that is not a cluster.
func newSoleBreaker(o Options) breaker {
	return newBreaker(o, func(open bool, _ error) {
		if open {
			o.Logger.Warn("Redis does not answer; reads go to the loader, within the limit")
		} else {
			o.Logger.Info("Redis is back")
		}
		o.Hooks.breaker(open)
	})
}

// run returns ErrUnavailable in place of running commands while the breaker is open.
func (b breaker) run(commands func() error) error {
	_, err := b.circuit.Execute(func() (struct{}, error) { return struct{}{}, commands() })
	if errors.Is(err, gobreaker.ErrOpenState) || errors.Is(err, gobreaker.ErrTooManyRequests) {
		return ErrUnavailable
	}
	return err
}

// isOutage tells a Redis that cannot serve from one that refused a command, as
// when it is full or a slot is migrating.
func isOutage(err error) bool {
	if err == nil || errors.Is(err, bloomsync.ErrFormat) {
		return false
	}
	if _, answered := errors.AsType[redis.Error](err); !answered {
		return true
	}
	if redis.HasErrorPrefix(err, "CLUSTERDOWN Hash slot not served") {
		return false // go-redis asks any master for a slot that has none.
	}
	return redis.IsLoadingError(err) || redis.IsClusterDownError(err) || redis.IsMasterDownError(err) ||
		redis.IsMaxClientsError(err) || redis.HasErrorPrefix(err, "BUSY")
}
