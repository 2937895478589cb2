package kafka

import (
	"errors"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/broker"
	"github.com/rebuilder/rebuilder/cdc/internal/records"
	"github.com/rebuilder/rebuilder/cdc/kafka/internal/message"
)

// A chunk is cut when it reaches either of these.
const (
	chunkMessages = 2000
	chunkBytes    = 2 << 20
)

// chunk is a run of one partition's messages, decoded. It becomes one batch.
type chunk struct {
	changes []cdc.Change
	mark    *cdc.Mark
	rejects []broker.Reject
	// lost, if set, describes messages that were gone before they could be read.
	lost string
	// next is where reading resumes after the chunk.
	next broker.Point

	messages, bytes int
}

var errForeign = errors.New("it has no header " + message.FormatHeader)

func (c *chunk) full() bool { return c.messages >= chunkMessages || c.bytes >= chunkBytes }

// addReject keeps a copy of a record. If the record was ours, its keys can no longer be known.
func (c *chunk) addReject(r *records.Record, reason error) {
	c.rejects = append(c.rejects, broker.NewReject(r, reason))
	if !errors.Is(reason, errForeign) {
		c.changes = append(c.changes, cdc.Change{
			Op: cdc.OpUnknown, Table: message.TableOf(r.Key), UnloggedCascades: true,
			Reason: "a Kafka message could not be decoded: " + reason.Error(),
		})
	}
}

// takesMark reports whether one mark can say all that the chunk's mark and the next one do.
func (c *chunk) takesMark(next *cdc.Mark) bool {
	have := c.mark
	return have == nil || !next.Since.After(have.Time) && !next.Time.Before(have.Time) &&
		next.Partitions == have.Partitions && next.Unproven == have.Unproven && message.SameWatch(next.Watch, have.Watch)
}

func (c *chunk) addMark(next *cdc.Mark) {
	if c.mark == nil {
		c.mark = next
	}
	c.mark.Time, c.mark.Doubts = next.Time, next.Doubts
}
