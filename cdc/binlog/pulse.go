package binlog

import (
	"context"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/internal/outage"
)

// pulse shows when the process was frozen. Its questions cannot: one that waits through a freeze looks like one to a silent server.
type pulse struct {
	mu           sync.Mutex
	last, thawed time.Time
}

func (p *pulse) start(ctx context.Context) (stop func()) {
	p.beat(time.Now())
	return outage.Tick(ctx, markPeriod, func(context.Context) { p.beat(time.Now()) })
}

// beat returns when the last freeze ended. It goes by the wall clock too, since the monotonic one stops while a machine is suspended.
func (p *pulse) beat(now time.Time) (thawed time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.last.IsZero() && max(now.Sub(p.last), now.Round(0).Sub(p.last)) >= longestLapse {
		p.thawed = now
	}
	p.last = now
	return p.thawed
}

func (p *pulse) isSteadySince(t time.Time) bool { return t.After(p.beat(time.Now())) }
