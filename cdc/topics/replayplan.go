package topics

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/broker"
)

// plan finds the offsets to read in each partition. A producer may be any time late, so they reach to its end.
func (r *replay) plan(ctx context.Context) (spans map[broker.Place]broker.Span, err error) {
	var (
		found       layout
		group       stored
		early, from map[broker.Place]int64
		start       = r.from.Time
	)
	err = r.client.Retry(ctx, func() (err error) {
		if found, spans, err = r.choice.findSpans(ctx, r.client, false); err != nil || start.IsZero() {
			return err
		}
		if early, err = r.client.OffsetsOf(ctx, max(0, start.Add(-clockSlack).UnixMilli()), found.leaders); err != nil {
			return err
		}
		if from, err = r.client.OffsetsOf(ctx, max(0, start.UnixMilli()), found.leaders); err != nil || r.Group == "" {
			return err
		}
		group, err = r.group().load(ctx)
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case r.thorough && (group.Began == 0 || start.UnixMilli() < group.Began):
		return nil, &cdc.GoneError{Missing: fmt.Sprintf("the group %s is newer than %s", r.Group, clock(start))}
	case len(spans) == 0:
		return nil, fmt.Errorf("there is no topic %s to replay", strings.Join(r.choice.missing(found.leaders), " or "))
	case start.IsZero():
		return spans, nil
	}
	expired := group.starts.with(spans, group.points, time.Now().Add(clockSlack))
	for _, p := range found.leaders.Places() {
		span := spans[p]
		if keepsOlder := orEnd(from[p], span) > span.Start; !keepsOlder && expired[p].Before > start.UnixMilli() {
			if err := r.Lost(ctx, p.Topic, fmt.Sprintf("%s keeps nothing as old as %s: offsets before %d have expired", p, clock(start), span.Start)); err != nil {
				return nil, err
			}
		}
		spans[p] = broker.Span{Start: orEnd(early[p], span), End: span.End}
	}
	return spans, nil
}

func orEnd(offset int64, span broker.Span) int64 {
	if offset < 0 {
		return span.End
	}
	return offset
}
