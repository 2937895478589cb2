package repair

import (
	"context"
	"fmt"
	"time"

	"github.com/rebuilder/rebuilder/internal/outage"
)

const (
	// strugglingLag is how far the live stream is behind when a backfill holds back.
	strugglingLag = 5 * time.Second
	// longestHold lets a range through now and then, so that a backfill ends even on a server that is always busy.
	longestHold = 5 * time.Second
)

// throttle holds a backfill back while MySQL or the live stream is struggling.
func (b *backfill) throttle(ctx context.Context) error {
	if time.Since(b.clearAt) < time.Second {
		return nil
	}
	began := time.Now()
	return outage.Poll(ctx, pollInterval, func() (bool, error) {
		reason := b.jobs.struggling(ctx)
		if reason != "" && reason != b.progress.Holding() && b.fill.Purpose == serviceFill.Purpose {
			b.jobs.Telemetry.Log.Info("the backfill holds back", "reason", reason)
		}
		if b.progress.Hold(reason); reason == "" {
			b.clearAt = time.Now()
		}
		return reason == "" || time.Since(began) >= longestHold, nil
	})
}

// struggling says what is, or returns "". What cannot be read holds nothing back.
func (j *Jobs) struggling(ctx context.Context) string {
	if reason := j.DB.Busy(ctx, j.rule()); reason != "" {
		return reason
	}
	s, err := j.Stored.Status(ctx)
	if err != nil || !s.Live() || s.Held() || s.Stream.IsZero() {
		return ""
	}
	if now, err := j.DB.Now(ctx, j.rule()); err == nil && now.Sub(s.Stream) > strugglingLag {
		return fmt.Sprintf("the live stream is over %s behind", strugglingLag)
	}
	return ""
}
