package feed

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/rebuilder/rebuilder/cdc/internal/broker"
)

// leadPause is the time between two looks at who leads the partitions.
const leadPause = time.Second

// ReadSpans shows a visitor some offsets of each partition, and waits out outages. It calls after once it has read each answer.
func ReadSpans(ctx context.Context, client *broker.Client, log *slog.Logger, spans map[broker.Place]broker.Span, v Visitor, after func() error) error {
	f := New(client, log)
	defer f.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var topics []string
	for p, span := range spans {
		if span.Start < span.End {
			f.Add(p, broker.Point{Offset: span.Start})
			f.cursors[p].stop, topics = span.End, append(topics, p.Topic)
		}
	}
	slices.Sort(topics)
	lead := time.NewTimer(0)
	defer lead.Stop()
	for len(f.cursors) > 0 {
		var err error
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-lead.C:
			err = f.findLeaders(ctx, slices.Compact(slices.Clone(topics)), v)
			lead.Reset(leadPause)
		case a := <-f.Answers:
			if err = f.Read(ctx, a, v); err == nil {
				err = after()
			}
			f.dropFinished(a)
		}
		if err != nil {
			return err
		}
		f.Ask(ctx)
	}
	return nil
}

// dropFinished also drops a partition that has been replaced by a shorter one.
func (f *Feed) dropFinished(a Answer) {
	for _, c := range a.cursors {
		if c.At.Offset >= c.stop || c.replaced {
			f.Remove(c.Place)
		}
	}
}

func (f *Feed) findLeaders(ctx context.Context, topics []string, v Visitor) error {
	var leaders broker.Leaders
	err := f.client.Retry(ctx, func() (err error) {
		leaders, _, err = f.client.Leaders(ctx, topics)
		return err
	})
	f.Lead(leaders)
	for p := range f.cursors {
		if _, ok := leaders[p]; !ok && err == nil {
			f.Remove(p)
			err = v.Lost(ctx, p.Topic, Gone(p))
		}
	}
	return err
}
