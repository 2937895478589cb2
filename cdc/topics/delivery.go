package topics

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/acks"
	"github.com/rebuilder/rebuilder/cdc/internal/fence"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/gate"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// batchChanges is the size up to which waiting chunks are joined.
const batchChanges = 2 * chunkChanges

// slowFence is how long changes may wait for a server that lags before the operator is told.
const slowFence = time.Minute

var errServerBack = errors.New("MySQL has caught up with the topics")

// delivery fences chunks and gives them to the sink, for one turn.
type delivery struct {
	*follower
	server  *server.Server
	keeper  gate.Keeper
	tracker *acks.Tracker[position]

	// at is the position after the last batch. While held, it stays: changes have been passed on that some server did not show.
	at           position
	held, behind bool
	// next is a chunk that has been taken, and was not due.
	next *chunk
	// marked says that the sink has had a mark.
	marked bool
}

// run returns nil once the chunks have ended.
func (d *delivery) run(ctx context.Context, chunks <-chan chunk, sink cdc.Sink) error {
	for {
		c, ok, err := d.gather(ctx, chunks)
		if !ok || err != nil {
			return err
		}
		if err := d.fence(ctx, &c); err != nil {
			return err
		}
		if err := d.apply(ctx, c, sink); err != nil {
			return err
		}
	}
}

// gather waits for a chunk, and joins to it those that are waiting. Where the fence is a delay, those must have had it.
func (d *delivery) gather(ctx context.Context, chunks <-chan chunk) (c chunk, ok bool, err error) {
	if d.next != nil {
		c, d.next = *d.next, nil
	} else if c, ok = <-chunks; !ok {
		return c, false, nil
	}
	delayed := d.keeper.Kind == fence.Delay && !c.Target.IsEmpty()
	if delayed {
		err = gate.Delay(ctx, c.Target)
	}
	for c.tick == nil && len(c.Changes) < batchChanges && len(chunks) > 0 {
		next := <-chunks
		if delayed && !gate.IsDue(next.Target) {
			d.next = &next
			break
		}
		c.Changes, c.tick = append(c.Changes, next.Changes...), next.tick
		c.Target.Merge(next.Target)
	}
	return c, true, err
}

func (d *delivery) fence(ctx context.Context, c *chunk) error {
	if c.Target.IsEmpty() && !d.behind {
		return nil
	}
	began := time.Now()
	warning := time.AfterFunc(slowFence, func() { d.Logger.Warn("changes are waiting for MySQL to show a transaction that the topics have") })
	outcome, err := d.keeper.Wait(ctx, c.Target)
	if warning.Stop(); err != nil {
		return err
	}
	switch outcome {
	case gate.Back:
		return errServerBack
	case gate.Lost:
		const reason = "MySQL lacks transactions that the topics have, as after a failover"
		d.Logger.Warn(reason + "; sweeping")
		d.monitor.Metrics.Gaps.Inc()
		now, err := schema.Now(ctx, d.server.DB)
		if err != nil {
			return err
		}
		c.Changes = append(c.Changes, cdc.Change{Op: cdc.OpUnknown, Reason: reason, Origin: cdc.Origin{Server: d.server.ID, Time: now}})
	case gate.Behind:
		if !d.behind {
			d.Logger.Warn("MySQL does not show a transaction that the topics have: changes flow, but the offsets and the watermark stay until it does")
		}
	}
	d.behind = outcome == gate.Behind
	d.showFence(d.keeper.Kind)
	reached, err := d.awaitReplicas(ctx, d.server, d.keeper.Gate)
	if err != nil {
		return err
	}
	d.held = d.held || !reached
	d.monitor.Metrics.FenceWait.Observe(time.Since(began).Seconds())
	return ctx.Err()
}

func (d *delivery) apply(ctx context.Context, c chunk, sink cdc.Sink) error {
	batch := cdc.Batch{Changes: c.Changes, Routine: d.marked, Run: d.tracker.Run()}
	if c.tick != nil {
		batch.Mark = d.mark(c.tick)
	} else if len(c.Changes) == 0 {
		return nil
	}
	batch.Ack = d.tracker.Open(d.at)
	d.monitor.Metrics.Count(c.Changes)
	if err := sink.Apply(ctx, batch); err != nil && ctx.Err() == nil {
		return sinkError{err}
	}
	if m := batch.Mark; m != nil {
		d.marked = true
		d.monitor.Update(func(s *Status) { s.Mark, s.Doubts = m.Time, m.Doubts })
	}
	return ctx.Err()
}

// sinkError is the sink's own.
type sinkError struct{ error }

// mark moves the position up to a tick, as far as the evidence allows, and returns the mark for that.
func (d *delivery) mark(t *tick) *cdc.Mark {
	since, doubts := millis(d.at.Mark), slices.Concat(d.replicas.Doubts(), t.doubts)
	if d.behind {
		doubts = append(doubts, cdc.Doubt{
			Missing: cdc.Fenced, Problem: "the topics have transactions that MySQL does not show yet",
			Fix: "if MySQL is a replica, let it catch up. Otherwise check that the topics come from this server. " +
				"Without GTIDs, mysql.url must name the primary, and rebuilder needs a restart after a failover",
		})
	}
	if !d.held && !d.behind {
		d.at.points, d.at.starts, d.at.Partitions, d.at.Server, d.at.Fence = t.points, t.starts, len(t.points), d.server.ID, d.keeper.Kind
		d.at.advance(t.proof, len(doubts) > 0)
	}
	return &cdc.Mark{Since: since, Time: millis(d.at.Mark), Partitions: 1, Watch: d.claims.Of(t.watch, since), Doubts: doubts, Unproven: !d.at.Proven}
}
