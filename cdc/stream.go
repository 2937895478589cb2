package cdc

import (
	"context"
	"errors"
	"time"
)

// Source delivers changes to a sink.
type Source interface {
	// Run delivers batches until ctx ends or the sink fails. When ctx ends it
	// drains: it stops reading, gives batches under way a few seconds to be
	// acknowledged, saves its position and returns nil. The context that it
	// passes to the sink lasts until then.
	Run(ctx context.Context, sink Sink) error
}

// Sink receives changes.
type Sink interface {
	// Apply returns once the batch has taken effect, waiting out any outage. A part
	// of it that is held up, or belongs to a backlog, may be finished later, before its Ack. An error ends the source.
	// Calls for one partition come one at a time and in order; calls for different partitions overlap.
	Apply(ctx context.Context, batch Batch) error
}

// SinkFunc lets a function be a [Sink].
type SinkFunc func(ctx context.Context, batch Batch) error

// Apply calls f.
func (f SinkFunc) Apply(ctx context.Context, batch Batch) error { return f(ctx, batch) }

// Batch is a bounded run of changes from one partition. Every change in it is
// already visible to a SELECT. It may be part of a transaction, or empty.
type Batch struct {
	// Partition is 0 for a source that has only one.
	Partition int
	Changes   []Change
	// Mark, if set, holds once Changes have been applied.
	Mark *Mark
	// Routine says that the partition is live, and has brought a mark before. Later changes
	// are waiting for the call to end, so the sink may record this batch's mark after that.
	Routine bool
	// Ack is never nil. The sink calls it once, during Apply or later from any
	// goroutine, when the batch need not be delivered again. It does not block.
	// A source's saved position covers only an unbroken run of acknowledged batches.
	Ack func()
	// Run, unless it is zero, is shared by the batches of one such run: while one of them is not
	// acknowledged, the position passes no later one. A sink that waits long need then keep only the first.
	Run uint64
	// Source names the MySQL server that it is from, where there are several. Each has partitions of its own. See [Sources].
	Source string
}

// Mark says that a partition has delivered its share of every commit made
// between Since and Time, by the MySQL server's clock. Watermarks are made of marks.
type Mark struct {
	// Since is the Time of the previous mark, or when reading first began. A
	// sink that has seen nothing as recent as Since has missed a range. It is
	// after Time if the clock was set back, or is now another server's.
	Since time.Time
	Time  time.Time
	// Partitions is the number of partitions that the mark was sent to.
	Partitions int
	// Watch is what the reader published in that range.
	Watch Watch
	// Doubts say why the source cannot vouch for a later time. While it has any, it repeats its last Time.
	Doubts []Doubt
	// Unproven says only that all has been delivered which had reached the source by Time. Earlier commits may
	// still be on their way to it. Jobs go by such a mark, and the watermark is unknown.
	Unproven bool
}

// Positions stores where a source has got to. The bytes are the source's own,
// and carry their format version. Calls may overlap.
type Positions interface {
	// LoadPosition returns nil if no position was ever saved.
	LoadPosition(ctx context.Context) ([]byte, error)
	SavePosition(ctx context.Context, position []byte) error
}

// Point is one end of a range of past changes. The zero Point is the earliest
// change still kept when it is the start, and the present when it is the end.
type Point struct {
	Time time.Time
	// Position, used if Time is zero, is an exact place in the source's own notation.
	Position string
}

// ErrInUse is wrapped by the error of a process that finds its name or its keys in use by another deployment.
var ErrInUse = errors.New("another deployment is in the way")

// GoneError reports that part of a range is no longer kept. A replay returns
// it after delivering the rest.
type GoneError struct {
	// Missing describes the part, for an operator.
	Missing string
}

// Error implements error.
func (e *GoneError) Error() string { return "part of the range is gone: " + e.Missing }
