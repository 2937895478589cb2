package gate

import (
	"context"
	"time"

	"github.com/rebuilder/rebuilder/internal/schema"
)

const (
	// patience is how long changes wait for a transaction that the server does not show.
	patience = 5 * time.Second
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

	missed *Target
	// missedAt is when it was given up on, by the server's clock, and triedAt when the server was last asked.
	missedAt, triedAt time.Time
}

// Wait returns once a target is readable, or is given up on.
func (k *Keeper) Wait(ctx context.Context, t Target) (Outcome, error) {
	if k.missed != nil {
		return k.retry(ctx, t)
	}
	for began := time.Now(); time.Since(began) < patience; {
		if reached, err := k.try(ctx, t); reached || err != nil {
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
	case back || err != nil:
		return Back, err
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
