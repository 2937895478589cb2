package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/acks"
	"github.com/rebuilder/rebuilder/cdc/internal/broker"
	"github.com/rebuilder/rebuilder/cdc/kafka/internal/message"
)

// claim is one partition in one generation.
type claim struct {
	partitionReader
	generation *generation
	dead       broker.DeadLetters
	// forgotten says that the group's offset has vanished, as it does with a deleted topic.
	forgotten bool
	marked    bool

	acks      acks.Tracker[broker.Point]
	applied   atomic.Int64 // the offset after the last message applied
	committed broker.Commit
}

// claimAll finds where each of the generation's partitions resumes.
func (g *generation) claimAll(ctx context.Context) error {
	partitions := g.group.Partitions
	if len(partitions) == 0 {
		return nil
	}
	commits, err := g.client.Committed(ctx, g.options.Group, g.options.Topic, partitions...)
	if err != nil {
		return err
	}
	g.claims = nil
	for _, p := range partitions {
		c := &claim{generation: g, dead: broker.DeadLetters{Client: g.client, Topic: g.options.deadTopic(), KeptHeader: message.FormatHeader}}
		c.partitionReader = partitionReader{cursor: cursor{client: g.client}, slots: g.slots, stop: noStop}
		c.Place = broker.Place{Topic: g.options.Topic, Partition: p}
		if commit, ok := commits[p]; ok {
			if c.At, err = resumePointOf(commit); err != nil {
				return broker.Permanent(fmt.Errorf("the offset of group %s in partition %d cannot be read: %w", g.options.Group, p, err))
			}
			c.committed, g.placed[p] = commit, true
		} else {
			c.At.Offset, c.forgotten = broker.Start, g.placed[p]
		}
		g.claims = append(g.claims, c)
	}
	return nil
}

// run applies the partition's chunks until reading ends. It calls abort if the sink fails.
func (c *claim) run(reading, applying context.Context, abort func()) error {
	var sinkErr error
	c.deliver = func(ch *chunk) error {
		err := c.apply(applying, ch)
		if err != nil {
			sinkErr = unlessEnded(applying, err)
			abort()
		}
		return err
	}
	err := c.begin(reading)
	if err == nil {
		err = c.partitionReader.run(reading)
	}
	if sinkErr != nil || applying.Err() != nil {
		return sinkErr
	}
	return unlessEnded(reading, err)
}

func (c *claim) begin(ctx context.Context) error {
	if c.At.Offset == broker.Start {
		err := c.client.Retry(ctx, func() error {
			starts, err := c.client.Offsets(ctx, c.Topic, broker.Start, c.Partition)
			c.At.Offset = starts[c.Partition]
			return err
		})
		if err != nil {
			return err
		}
	}
	c.applied.Store(c.At.Offset)
	if c.forgotten {
		return c.reportLoss(fmt.Sprintf("the group's offset in %s is gone: the topic was recreated, or the offset expired", c))
	}
	return nil
}

func (c *claim) apply(ctx context.Context, ch *chunk) error {
	g := c.generation
	if ch.lost != "" {
		g.options.Logger.Warn("changes were lost before they were read; going on from the earliest that are kept", "lost", ch.lost)
		g.metrics.gaps.Inc()
	}
	if len(ch.rejects) > 0 {
		c.dead.Send(ctx, c.Place, ch.rejects)
		g.metrics.deadLetters.Add(float64(len(ch.rejects)))
	}
	batch := cdc.Batch{Partition: c.Partition, Changes: ch.changes, Mark: ch.mark, Routine: c.marked, Ack: c.acks.Open(ch.next), Run: c.acks.Run()}
	if err := g.sink.Apply(ctx, batch); err != nil {
		return err
	}
	c.applied.Store(ch.next.Offset)
	g.metrics.consumed.Add(float64(len(ch.changes)))
	if ch.mark != nil && !c.marked {
		c.marked = true
		g.awaitMarks(-1)
	}
	return nil
}

// metadataPrefix begins the metadata of a committed offset: rebuilder:FORMAT:TIMESTAMP.
const metadataPrefix = "rebuilder:"

func commitOf(p broker.Point) broker.Commit {
	return broker.Commit{Offset: p.Offset, Metadata: metadataPrefix + message.Format + ":" + strconv.FormatInt(p.Timestamp, 10)}
}

// resumePointOf also takes an offset that another tool has set, with no metadata or its own.
func resumePointOf(commit broker.Commit) (broker.Point, error) {
	found := broker.Point{Offset: commit.Offset}
	metadata, ours := strings.CutPrefix(commit.Metadata, metadataPrefix)
	version, timestamp, _ := strings.Cut(metadata, ":")
	switch err := message.CheckFormat([]byte(version)); {
	case ours && errors.Is(err, message.ErrNewerFormat):
		return found, err
	case ours && err == nil && found.Offset > 0:
		found.Timestamp, _ = strconv.ParseInt(timestamp, 10, 64) // 0, for unknown, if it is no number
	}
	return found, nil
}
