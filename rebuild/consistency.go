package rebuild

import (
	"context"
	"time"

	"github.com/rebuilder/rebuilder/internal/consistency"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// measure runs the meter that all of the relay's workers share. It asks MySQL through whichever is current.
func (r *Relay) measure(ctx context.Context) error {
	first, clocks := r.worker(), consistency.Clocks{}
	for _, server := range first.db.Servers() {
		clocks[server.Name] = func(ctx context.Context) (time.Time, error) { return schema.Now(ctx, r.worker().db.SQL(server.Name)) }
	}
	return first.metrics.Consistency.Run(ctx, first.state, clocks)
}

func (r *Relay) worker() *Worker {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current.Worker
}
