package topics

import (
	"context"
	"math/rand/v2"

	"github.com/rebuilder/rebuilder/cdc/internal/broker"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/feed"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/translate"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// start is where a turn begins.
type start struct {
	position
	layout
	// gap is the reason for one.
	gap string
}

// load returns the group's offsets, or without a group where the last turn ended. The first time, it checks the topics' form.
func (f *follower) load(ctx context.Context, t *translate.Translator) (was stored, err error) {
	if was.position = f.followed; f.Group != "" {
		if err := f.client.Retry(ctx, func() (err error) { was, err = f.group().load(ctx); return err }); err != nil {
			return was, feed.NewFatal(err)
		}
	}
	switch {
	case f.worked:
		return was, nil
	case len(was.points) == 0:
		return was, f.refuseUnusable(ctx, t, 1)
	}
	return was, f.refuseUnusable(ctx, t, recentMessages) // One stray message does not stop a deployment that has run.
}

func (f *follower) findStart(ctx context.Context, s *server.Server, t *translate.Translator) (from start, err error) {
	was, err := f.load(ctx, t)
	if err != nil {
		return from, err
	}
	now, err := schema.Now(ctx, s.DB)
	if err != nil {
		return from, err
	}
	found, spans, err := f.choice.measure(ctx, f.client)
	if err != nil {
		return from, feed.NewFatal(err)
	}
	if from.layout, from.note = found, was.note; from.Began == 0 {
		from.note = note{Began: now.UnixMilli(), Mark: now.UnixMilli(), Server: s.ID}
	}
	if from.points, err = f.place(ctx, was, found.leaders, spans, t); err != nil {
		return from, err
	}
	from.starts = was.starts.with(spans, from.points, now)
	from.Turn, from.Partitions, from.Proven = rand.Int64N(1<<53), len(from.points), from.Proven && f.hasHeartbeat()
	if was.vanished {
		from.gap = "the group's offsets in some partitions are gone: their topics were deleted, or the offsets were reset or have expired"
		from.Partitions++ // so that the next turn finds the same, until the gap is acknowledged
	} else if from.Server != s.ID && !f.KeepOnFailover {
		from.gap = "MySQL's address leads to another server than before, which may lack commits"
	}
	return from, nil
}

// place finds the point in each partition. A new group begins at the ends, and so does an old one in a topic that no rule needs.
// In any other that is new to it, it goes back to when it began. If that has expired, its cursor finds a gap.
func (f *follower) place(ctx context.Context, was stored, leaders broker.Leaders, spans map[broker.Place]broker.Span, t *translate.Translator) (map[broker.Place]broker.Point, error) {
	points, atEnd, added := map[broker.Place]broker.Point{}, map[broker.Place]broker.Span{}, broker.Leaders{}
	for p, span := range spans {
		var known, needed bool
		if points[p], known = was.points[p]; known {
			continue
		}
		if len(was.points) > 0 {
			var err error
			if needed, err = t.Needs(ctx, p.Topic); err != nil {
				return nil, err
			}
		}
		if needed {
			added[p] = leaders[p]
		} else {
			points[p], atEnd[p] = broker.Point{Offset: span.End}, span
		}
	}
	since, _ := f.client.OffsetsOf(ctx, max(0, was.Began-clockSlack.Milliseconds()), added) // Without an answer they are read whole.
	for p, offset := range since {
		if offset = orEnd(offset, spans[p]); offset > spans[p].Start {
			points[p] = broker.Point{Offset: offset}
		}
	}
	return points, feed.NewFatal(f.stamp(ctx, points, atEnd))
}
