package topics

import (
	"context"
	"errors"
	"time"

	"github.com/rebuilder/rebuilder/cdc/internal/acks"
	"github.com/rebuilder/rebuilder/cdc/internal/broker"
	"github.com/rebuilder/rebuilder/cdc/internal/reader"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/feed"
	"github.com/rebuilder/rebuilder/internal/outage"
)

const (
	savePeriod = reader.SavePeriod / 2
	// renewPeriod is how often every offset is committed, since those of a group without members expire.
	renewPeriod = 10 * time.Minute
	rivalPeriod = 5 * time.Second
	// cutOffAfter is how long a reader that cannot reach Kafka keeps its lock from a standby.
	cutOffAfter = 15 * time.Second
)

var (
	errRival  = errors.New("another reader has taken over the group")
	errCutOff = errors.New("the offsets cannot be committed")
)

// saver commits the offsets of one turn, as far as their batches are acknowledged.
type saver struct {
	group   group
	monitor *reader.Monitor
	outage  *outage.Server
	tracker *acks.Tracker[position]
	slot    int

	last      position
	savedAt   int64
	renewedAt time.Time
}

func (s *saver) run(ctx context.Context) error {
	worked, looked := time.Now(), time.Now()
	for pause := time.Duration(0); outage.Sleep(ctx, pause) == nil; pause = savePeriod {
		if time.Since(looked) > rivalPeriod {
			if s.hasRival(ctx) {
				return errRival
			}
			looked = time.Now()
		}
		switch err := s.save(ctx); {
		case err == nil:
			worked = time.Now()
			s.outage.Answered()
		case ctx.Err() != nil:
		case broker.Denied(err):
			return feed.NewFatal(s.group.client.Explain(err))
		case time.Since(worked) > cutOffAfter && !errors.Is(err, broker.ErrNoTopic):
			return errors.Join(errCutOff, err)
		case time.Since(worked) > reader.QuietSaves:
			s.outage.Failed(err)
		}
	}
	return ctx.Err()
}

// hasRival also notices a former reader's late commits. Two readers have different locks only if the group could not show that the first was alive.
func (s *saver) hasRival(ctx context.Context) bool {
	found, err := s.group.load(ctx)
	if found.vanished || found.Turn != s.last.Turn {
		s.last, s.savedAt = position{}, max(s.savedAt, found.Saved)
	}
	return err == nil && found.Version != 0 && found.Slot < s.slot
}

// saveAll is called once run has returned.
func (s *saver) saveAll(ctx context.Context) error {
	s.last = position{}
	return s.save(ctx)
}

func (s *saver) save(ctx context.Context) error {
	p, _ := s.tracker.Safe()
	s.savedAt = max(time.Now().UnixMilli(), s.savedAt+1) // whatever the last reader's clock said
	p.Version, p.Slot, p.Saved = noteVersion, s.slot, s.savedAt
	if time.Since(s.renewedAt) > renewPeriod {
		s.last, s.renewedAt = position{}, time.Now()
	}
	if err := s.group.save(ctx, p, s.last); err != nil {
		s.last = position{} // Some may have been committed.
		s.monitor.Metrics.Saves.WithLabelValues("error").Inc()
		return err
	}
	s.last = p
	s.monitor.Metrics.Saves.WithLabelValues("ok").Inc()
	s.monitor.SetSaved(true, "", "")
	return nil
}
