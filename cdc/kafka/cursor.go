package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rebuilder/rebuilder/cdc/kafka/internal/broker"
	"github.com/rebuilder/rebuilder/cdc/kafka/internal/records"
)

// resumePoint is where reading resumes in a partition.
type resumePoint struct {
	offset int64
	// timestamp is the timestamp of the record before offset, or 0 if unknown. An offset alone
	// would carry over unnoticed into a topic that was recreated and has grown past it.
	timestamp int64
}

// confirmAfter is the longest that a cursor may look away from its partition and still trust its offset.
const confirmAfter = 200 * time.Millisecond

// cursor fetches from one partition, and notices when records have gone from under it.
type cursor struct {
	client    *broker.Client
	topic     string
	partition int

	at resumePoint
	// end is the partition's end, as of the latest fetch.
	end       int64
	confirmed time.Time
}

// page is the records that follow a cursor's place.
type page struct {
	records *records.Scanner // nil if there are none
	// lost, if set, describes records that are gone. The cursor has moved to the partition's start.
	lost string
}

// fetch waits out outages. The caller moves the cursor as it reads the page.
func (c *cursor) fetch(ctx context.Context, maxBytes int32) (found page, err error) {
	err = c.client.Retry(ctx, func() error {
		found, err = c.tryFetch(ctx, maxBytes)
		return err
	})
	return found, err
}

func (c *cursor) tryFetch(ctx context.Context, maxBytes int32) (page, error) {
	from := c.at.offset
	if c.at.timestamp != 0 && time.Since(c.confirmed) > confirmAfter {
		from--
	}
	c.confirmed = time.Time{}
	fetched, err := c.client.Fetch(ctx, c.topic, c.partition, from, maxBytes)
	if errors.Is(err, broker.ErrOutOfRange) {
		return c.restart(ctx)
	}
	if err != nil {
		return page{}, err
	}
	c.end = fetched.End
	scanner := records.NewScanner(fetched.Batches, from)
	if from < c.at.offset {
		switch last := scanner.Next(); {
		case last == nil && scanner.Offset() == from:
			return page{}, scanner.Err() // a new leader may not show the record yet
		case last == nil || last.Offset != from || last.Time != c.at.timestamp:
			return c.restart(ctx)
		}
	}
	c.confirmed = time.Now()
	if len(fetched.Batches) == 0 {
		return page{}, nil
	}
	return page{records: scanner}, nil
}

// restart moves to the start of a partition that does not hold what was expected.
func (c *cursor) restart(ctx context.Context) (page, error) {
	starts, err := c.client.Offsets(ctx, c.topic, broker.Start, c.partition)
	if err != nil {
		return page{}, err
	}
	was, start := c.at.offset, starts[c.partition]
	c.at = resumePoint{offset: start}
	switch {
	case was == start: // only records already read have expired
		return page{}, nil
	case was < start:
		return page{lost: fmt.Sprintf("%s no longer keeps offsets %d to %d", c, was, start-1)}, nil
	default:
		return page{lost: fmt.Sprintf("%s was recreated or truncated, and whatever followed offset %d is gone", c, was-1)}, nil
	}
}

func (c *cursor) String() string {
	return fmt.Sprintf("partition %d of Kafka topic %s", c.partition, c.topic)
}
