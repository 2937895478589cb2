package repair

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

const (
	// failurePause is how long a failed job waits to be tried again.
	failurePause = 2 * time.Second
	// probeTimeout is how long the servers have to show that a job's failure was not their outage.
	probeTimeout = 5 * time.Second
)

// task is one kind of job in this process. Its other fields belong to the goroutine that has set running.
type task struct {
	running atomic.Bool
	// failed says that the last run did, and reported that this was logged.
	failed, reported bool
}

func (t *task) hasFailed() bool { return !t.running.Load() && t.failed }

func (r *scheduled) task(name string) *task {
	if r.tasks[name] == nil {
		r.tasks[name] = &task{}
	}
	return r.tasks[name]
}

// start runs a job in the background, unless this process is running it already.
func (s *Scheduler) start(ctx context.Context, r *scheduled, name string, job func() error) {
	t := r.task(name)
	if t.running.Swap(true) {
		return
	}
	s.running.Go(func() {
		err := job()
		switch {
		case err == nil:
			if t.failed {
				s.serversAnswer(ctx) // If it failed in an outage, this logs the end of that.
			}
			t.failed, t.reported = false, false
		case ctx.Err() != nil || errors.Is(err, lease.ErrHeld):
		case isFatal(err):
			s.fail(err)
		default:
			// An outage has its own log line, and one failure speaks for those that follow it.
			if t.failed = true; !t.reported && !errors.Is(err, write.ErrDown) && s.serversAnswer(ctx) {
				t.reported = true
				r.Telemetry.Log.Warn("a background job failed, and will be tried again", "job", name, "error", err)
			}
			_ = outage.Sleep(ctx, failurePause) // Ending early is all that its error means.
		}
		// Requests that came meanwhile have found it running.
		if t.running.Store(false); err == nil && slices.Contains(state.Kinds(), state.Kind(name)) {
			r.Stored.Wake()
		}
	})
}

// serversAnswer reports whether Redis and MySQL are there. A job can be the first to meet an outage.
func (s *Scheduler) serversAnswer(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	// Redis's outage is logged by the scheduler's loop.
	return !s.State.Outage.Down() && s.Redis.Ping(ctx).Err() == nil && s.DB.Answers(ctx)
}
