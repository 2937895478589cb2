package gate

import (
	"context"
	"time"

	"github.com/rebuilder/rebuilder/internal/schema"
)

const (
	// patience is how long changes wait for a transaction that the server does not show, unless it is known to lag.
	patience = 5 * time.Second
	// longestLag bounds the wait for a transaction that a failover has lost.
	longestLag = 5 * time.Minute
	// retryPause is the time between two looks at a server that has been passed over.
	retryPause = 2 * time.Second
)

// Outcome is how a wait has ended.
type Outcome uint8

// The outcomes.
const (
	// Passed says that this target and all earlier ones are readable.
	Passed Outcome = iota
	// Behind says that this target or an earlier one is not.
	Behind
	// Back says that the first target which was Behind has become readable. What followed it is to be sent again.
	Back
	// Lost says that it never will, since the server shows a later commit. Its rows may be in the cache.
	Lost
)

// Keeper waits for one target after another. The server may be a replica that lags, or may have lost a
// transaction in a failover. So after a while it lets changes pass, and finds out which it was.
type Keeper struct {
	*Gate
	// Kind is the fence of the last target that needed one.
	Kind string
	// Lag is how long the server has lately taken to show a target that was given up on. Changes then wait twice as long,
	// so that a replica which always lags is not sent them again and again. The next Keeper should be given it.
	Lag time.Duration

	missed *Target
	// missedAt is when it was given up on, by the server's clock, and triedAt when the server was last asked.
	missedAt, triedAt time.Time
	// beganAt is when the last wait began, and slowAt when one last took over a second.
	beganAt, slowAt time.Time
}

// Wait returns once a target is readable, or is given up on.
func (k *Keeper) Wait(ctx context.Context, t Target) (Outcome, error) {
	if k.slowAt.IsZero() {
		k.slowAt = time.Now()
	}
	if k.missed != nil {
		return k.retry(ctx, t)
	}
	for k.beganAt = time.Now(); time.Since(k.beganAt) < max(patience, 2*k.Lag); k.slowAt = time.Now() {
		if reached, err := k.try(ctx, t); reached || err != nil {
			if time.Since(k.slowAt) > max(time.Minute, 2*k.Lag) {
				k.Lag = 0
			}
			return Passed, err
		}
	}
	now, err := schema.Now(ctx, k.server.DB)
	k.missed, k.missedAt, k.triedAt = &t, now, time.Now()
	return Behind, err
}

func (k *Keeper) retry(ctx context.Context, t Target) (Outcome, error) {
	if time.Since(k.triedAt) < retryPause {
		return Behind, Delay(ctx, t)
	}
	// In this order, a replica that catches up between the two questions is not taken to have lost anything.
	later := t.newest.After(k.missedAt)
	if later {
		var err error
		if later, err = k.try(ctx, t); err != nil {
			return Behind, err
		}
	}
	switch back, err := k.try(ctx, *k.missed); {
	case err != nil:
		return Behind, err
	case back:
		k.Lag = min(time.Since(k.beganAt), longestLag)
		return Back, nil
	case later:
		k.missed = nil
		return Lost, nil
	}
	k.triedAt = time.Now()
	return Behind, nil
}

func (k *Keeper) try(ctx context.Context, t Target) (bool, error) {
	reached, kind, err := k.Try(ctx, t)
	if kind != "" {
		k.Kind = kind
	}
	return reached, err
}
