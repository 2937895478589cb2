package kafka

import (
	"context"
	"time"

	"github.com/rebuilder/rebuilder/cdc/internal/broker"
	"github.com/rebuilder/rebuilder/cdc/internal/records"
)

// confirmAfter is the longest that a cursor may look away from its partition and still trust its offset.
const confirmAfter = 200 * time.Millisecond

// cursor fetches from one partition.
type cursor struct {
	broker.Cursor
	client *broker.Client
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

func (c *cursor) tryFetch(ctx context.Context, maxBytes int32) (found page, err error) {
	fetched, err := c.client.Fetch(ctx, c.Topic, c.Partition, c.From(confirmAfter), maxBytes)
	if err == nil {
		found.records, err = c.Open(fetched)
	}
	if !broker.IsDisplaced(err) {
		return found, err
	}
	starts, err := c.client.Offsets(ctx, c.Topic, broker.Start, c.Partition)
	if err != nil {
		return page{}, err
	}
	return page{lost: c.Restart(starts[c.Partition])}, nil
}
