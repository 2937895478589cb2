package broker

import (
	"errors"
	"fmt"
	"time"

	"github.com/rebuilder/rebuilder/cdc/internal/records"
)

// Point is where reading resumes in a partition.
type Point struct {
	Offset int64
	// Timestamp is that of the record before Offset, or 0 if unknown. An offset alone
	// would carry over unnoticed into a topic that was recreated and has grown past it.
	Timestamp int64
}

// Cursor is a point in one partition, and notices when records have gone from under it. It does no I/O.
type Cursor struct {
	Place
	// At is moved by the caller, as it reads what Open returns.
	At Point
	// End is the partition's end, as of the latest fetch.
	End int64

	from      int64
	confirmed time.Time
}

// From returns the offset to fetch next. A cursor that has looked away for longer than trust fetches its last record again.
func (c *Cursor) From(trust time.Duration) int64 {
	if c.from = c.At.Offset; c.At.Timestamp != 0 && time.Since(c.confirmed) > trust {
		c.from--
	}
	c.confirmed = time.Time{}
	return c.from
}

// Open returns the records after the cursor in the answer to that fetch, or nil if there are none.
// If the partition does not hold what was read before, the error is [ErrOutOfRange].
func (c *Cursor) Open(page Page) (*records.Scanner, error) {
	c.End = page.End
	scanner := records.NewScanner(page.Batches, c.from)
	if c.from < c.At.Offset {
		switch last := scanner.Next(); {
		case last == nil && scanner.Offset() == c.from:
			return nil, scanner.Err() // a new leader may not show the record yet
		case last == nil || last.Offset > c.from: // compaction has removed it
			scanner = records.NewScanner(page.Batches, c.At.Offset)
		case last.Time != c.At.Timestamp:
			return nil, ErrOutOfRange
		}
	}
	if c.confirmed = time.Now(); len(page.Batches) == 0 {
		return nil, nil
	}
	return scanner, nil
}

// IsDisplaced reports whether the error of a fetch, or of Open, calls for a Restart.
func IsDisplaced(err error) bool { return errors.Is(err, ErrOutOfRange) }

// Restart moves to the partition's start. It describes the records that are gone unread, if there are any.
func (c *Cursor) Restart(start int64) (lost string) {
	was := c.At.Offset
	c.At = Point{Offset: start}
	switch {
	case was == start: // only records already read have expired
		return ""
	case was < start:
		return fmt.Sprintf("%s no longer keeps offsets %d to %d", c, was, start-1)
	default:
		return fmt.Sprintf("%s was recreated or truncated, and whatever followed offset %d is gone", c, was-1)
	}
}
