package sim

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
)

const partitions, everyPartition = 2, -1

// entry is a commit or a mark.
type entry struct {
	commit    *commit
	mark      *cdc.Mark
	partition int
}

// stream is a reader and a topic with a consumer group, for one server.
type stream struct {
	server string
	// binlog holds what the reader has not passed on yet.
	binlog   []entry
	lastMark time.Time
	// While the reader has doubts, commits are withheld from the binlog.
	doubts   []cdc.Doubt
	withheld []entry
	topic    [partitions]partition
}

type partition struct {
	server  string
	number  int
	entries []entry
	owner   *process
	// next is the offset that the owner fetches next.
	next      int
	heldUntil time.Time

	// mu guards acked, which has the offsets that a worker has acknowledged.
	mu    sync.Mutex
	acked map[int]bool
}

// assign gives a partition to a worker, from the first entry that is not acknowledged. The last owner may still be at work.
func (p *partition) assign(owner *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.owner, p.next = owner, 0; p.acked[p.next]; {
		p.next++
	}
}

func (w *world) streamOf(server string) *stream {
	return w.streams[slices.IndexFunc(w.streams, func(s *stream) bool { return s.server == server })]
}

// partitions returns those of all servers.
func (w *world) partitions() (all []*partition) {
	for _, s := range w.streams {
		for i := range s.topic {
			all = append(all, &s.topic[i])
		}
	}
	return all
}

// mark notes the time and the end of each binlog.
func (w *world) mark(at time.Time) {
	for _, s := range w.streams {
		m := &cdc.Mark{Since: s.lastMark, Time: at, Partitions: partitions, Watch: w.plan.Watch(s.server)}
		if s.doubts != nil && !w.without.evidence {
			m.Time, m.Doubts = m.Since, s.doubts
		}
		if !w.isDown(s.server) {
			s.binlog, s.lastMark = append(s.binlog, entry{mark: m}), m.Time
		}
	}
	w.publish()
}

// publish passes on each binlog up to the first commit that is not visible yet. That is the fence.
func (w *world) publish() {
	for _, s := range w.streams {
		for ; len(s.binlog) > 0 && !w.isDown(s.server); s.binlog = s.binlog[1:] {
			e := s.binlog[0]
			if e.commit != nil && !e.commit.visible && !w.without.fence {
				break
			}
			for i := range s.topic {
				if e.mark != nil || e.partition == i || e.partition == everyPartition {
					s.topic[i].entries = append(s.topic[i].entries, e)
				}
			}
		}
	}
}

// batchOf returns the batch of some entries, which end at their first mark.
func batchOf(partition int, entries []entry) (batch cdc.Batch, taken int) {
	batch.Partition = partition
	for ; taken < len(entries) && batch.Mark == nil; taken++ {
		if batch.Mark = entries[taken].mark; batch.Mark == nil {
			batch.Changes = append(batch.Changes, entries[taken].commit.change)
		}
	}
	return batch, taken
}

// consume delivers a partition to a worker whenever it is the owner.
func (w *world) consume(ctx context.Context, worker *process, p *partition, sink cdc.Sink) error {
	for {
		var batch cdc.Batch
		err := w.wait(ctx, &call{
			from: worker, to: toNothing, what: func() string { return fmt.Sprint("fetch partition ", p.server, p.number) },
			when: func() bool { return p.owner == worker && p.next < len(p.entries) && !time.Now().Before(p.heldUntil) },
			effect: func(bool) string {
				first, taken := p.next, 0
				entries := p.entries[first : first+1+w.IntN(len(p.entries)-first)]
				batch, taken = batchOf(p.number, entries)
				p.next += taken
				batch.Routine = first > 0
				batch.Ack = func() { p.ack(first, entries[:taken]) }
				return fmt.Sprintf("offset %d, %d changes, mark: %t", first, len(batch.Changes), batch.Mark != nil)
			},
		})
		if err == nil {
			err = sink.Apply(ctx, batch)
		}
		if err != nil {
			return err
		}
	}
}

func (p *partition) ack(first int, entries []entry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, e := range entries {
		if p.acked[first+i] = true; e.commit != nil {
			e.commit.ackedAt.CompareAndSwap(nil, new(time.Now()))
		}
	}
}

// replay delivers what the topic has from a time on.
func (w *world) replay(ctx context.Context, worker *process, s *stream, from time.Time, sink cdc.Sink) error {
	// The margin of a catch-up is longer than a run, and would hide a wrong checkpoint. It is needed only
	// for rechecks that were late, and is not there to take off for a rule whose state is younger than it.
	if !w.losesState && !slices.ContainsFunc(w.plan.Rules, isPlain) {
		from = from.Add(10 * time.Second)
	}
	var batch cdc.Batch
	err := w.wait(ctx, &call{from: worker, to: callTo(s.server), what: func() string { return "replay" + s.server }, effect: func(bool) string {
		batch = cdc.Batch{Ack: func() {}}
		for i := range s.topic {
			for _, e := range s.topic[i].entries {
				if e.commit != nil && !e.commit.change.Origin.Time.Before(from) && !w.without.replay {
					batch.Changes = append(batch.Changes, e.commit.change)
				}
			}
		}
		return fmt.Sprint(len(batch.Changes), " changes")
	}})
	if err != nil {
		return err
	}
	return sink.Apply(ctx, batch)
}
