package topics

import (
	"time"

	"github.com/rebuilder/rebuilder/cdc/internal/broker"
)

// expiry says that every message before an offset is older than a time. Kafka no longer has them, so a replay could not tell.
type expiry struct {
	Start  int64 `json:"start,omitempty"`
	Before int64 `json:"start_after,omitempty"`
}

// starts has the expiry of each partition that has lost its first messages. One is never modified.
type starts map[broker.Place]expiry

// with returns what is known once some spans have been seen, at a time when the partitions had been read up to some points.
func (s starts) with(spans map[broker.Place]broker.Span, read map[broker.Place]broker.Point, now time.Time) starts {
	next := starts{}
	for p, span := range spans {
		switch at := read[p]; {
		case span.Start == 0:
		case s[p].Start == span.Start:
			next[p] = s[p]
		case at.Offset == span.Start && at.Timestamp != 0:
			next[p] = expiry{span.Start, at.Timestamp + 1}
		default:
			next[p] = expiry{span.Start, now.UnixMilli()}
		}
	}
	return next
}
