package topics

import (
	"context"
	"errors"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/acks"
	"github.com/rebuilder/rebuilder/cdc/internal/broker"
	"github.com/rebuilder/rebuilder/cdc/internal/reader"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/feed"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/gate"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/translate"
	"github.com/rebuilder/rebuilder/internal/outage"
)

const (
	// waitingChunks lets a backlog be read on while its first chunks have their delay.
	waitingChunks                 = 32
	drainTimeout, lastSaveTimeout = 5 * time.Second, 3 * time.Second
)

// turn is one reader's work between taking the lock and giving it up. It begins at the group's offsets.
type turn struct {
	pump     *pump
	delivery *delivery
	// saver is nil for a follower without a group.
	saver  *saver
	chunks chan chunk
}

func (f *follower) newTurn(ctx context.Context, s *server.Server, slot int) (*turn, error) {
	g, err := gate.New(ctx, s)
	if err != nil {
		return nil, err
	}
	translation := f.translation()
	translation.Widened = f.claims.Limit
	translator, err := translate.New(ctx, s, g, translation)
	if err != nil {
		return nil, err
	}
	from, err := f.findStart(ctx, s, translator)
	if err != nil {
		return nil, err
	}
	if from.Server != s.ID {
		f.lag = 0
	}
	t := &turn{chunks: make(chan chunk, waitingChunks)}
	t.delivery = &delivery{follower: f, server: s, keeper: gate.Keeper{Gate: g, Kind: from.Fence, Lag: f.lag}, tracker: &acks.Tracker[position]{}, at: from.position}
	t.delivery.tracker.Open(from.position)()
	t.pump = &pump{follower: f, decoding: f.newDecoding(translator), feed: feed.New(f.client, f.Logger), out: t.chunks}
	t.pump.lookout = &lookout{follower: f, db: s.DB, sights: make(chan sight), missedAt: map[broker.Place]time.Time{}, starts: from.starts}
	t.pump.lookout.noteUnread(from.layout, translator.Watches)
	for p, at := range from.points {
		t.pump.feed.Add(p, at)
	}
	t.pump.feed.Lead(from.leaders)
	if f.Group != "" {
		t.saver = &saver{
			group: f.group(), monitor: f.monitor, outage: outage.New("the Kafka group "+f.Group, f.Logger),
			tracker: t.delivery.tracker, slot: slot, savedAt: from.Saved,
		}
	}
	f.announce(from)
	if from.gap != "" {
		err = t.pump.Lost(ctx, "", from.gap)
	}
	return t, err
}

// run reads until ctx ends or a part fails, and then drains.
func (t *turn) run(ctx context.Context, sink cdc.Sink) error {
	d := t.delivery
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	applying, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	defer context.AfterFunc(reading, func() { time.AfterFunc(drainTimeout, abort) })()

	defer reader.RunWatcher(reading, func(ctx context.Context) error {
		if err := d.replicas.AwaitReturn(ctx, d.server); err != nil {
			return err
		}
		<-ctx.Done()
		return nil
	}, stop)()
	if t.saver != nil {
		defer t.saveLast(ctx)
		defer reader.RunWatcher(applying, t.saver.run, stop)()
	}
	defer reader.RunWatcher(reading, func(ctx context.Context) error {
		defer close(t.chunks)
		return t.pump.run(ctx)
	}, stop)()

	err := d.run(applying, t.chunks, sink)
	if err == nil {
		<-reading.Done()
		_ = d.tracker.Wait(applying) // what stays unacknowledged is delivered again
	}
	stop(err)
	d.followed, _ = d.tracker.Safe()
	d.lag = d.keeper.Lag
	if errors.As(err, new(sinkError)) {
		return err
	}
	return context.Cause(reading)
}

func (t *turn) saveLast(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSaveTimeout)
	defer cancel()
	if err := t.saver.saveAll(ctx); err != nil {
		t.delivery.Logger.Info("could not commit the last Kafka offsets, so some changes will be applied twice", "error", err)
	}
}
