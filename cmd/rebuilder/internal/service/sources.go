package service

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/cdc/kafka"
	"github.com/rebuilder/rebuilder/cdc/topics"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/connect"
)

// reader reads a server's binlog, or another producer's topics.
type reader interface {
	cdc.Source
	Ready() bool
	Status() binlog.Status
}

// topicsReader gives its status as a binlog's reader does.
type topicsReader struct{ *topics.Reader }

func (r topicsReader) Status() binlog.Status {
	s := r.Reader.Status()
	status := binlog.Status{Reading: s.Reading, Standby: s.Standby, Problem: s.Problem, Fence: binlog.Fence(s.Fence), Advice: s.Advice, Estimated: s.Estimated}
	for _, replica := range s.PassedOver {
		status.PassedOver = append(status.PassedOver, binlog.ReplicaStatus{Addr: replica.Addr, Problem: replica.Problem})
	}
	return status
}

type (
	watchFunc   = func(context.Context) (cdc.Watch, error)
	rewatchFunc = func(context.Context, []cdc.Table) (cdc.Watch, error)
)

// watch says what the rules need of a server. For past changes they stay bound to today's tables, whatever those changes say.
func (p *Parts) watch(s connect.Server, past bool) (watchFunc, rewatchFunc) {
	if past {
		return func(context.Context) (cdc.Watch, error) { return p.Plan.On(s.Name).Watch(), nil }, nil
	}
	w := &watcher{server: s, live: p.live}
	return w.watch, w.rewatch
}

func (p *Parts) allColumns() bool { return p.Config.Kafka != nil && p.Config.Kafka.AllColumns }

// binlog returns the options for reading the changes that the rules need of a server, with no position and no metrics.
func (p *Parts) binlog(s connect.Server, past bool) binlog.Options {
	o := s.Binlog(p.Config.Name)
	o.Watch, o.Rewatch = p.watch(s, past)
	o.AllColumns = p.allColumns()
	return o
}

// topics is binlog for a server whose changes come from another producer.
func (p *Parts) topics(s connect.Server, past bool) topics.Options {
	o := s.Topics(p.Config.Name)
	o.Watch, o.Rewatch = p.watch(s, past)
	o.AllColumns = p.allColumns()
	return o
}

func (p *Parts) newReader(s connect.Server, positions cdc.Positions, metrics prometheus.Registerer) (reader, error) {
	if s.Changes != nil {
		o := p.topics(s, false)
		o.Metrics = metrics
		r, err := topics.NewReader(o)
		return topicsReader{r}, err
	}
	o := p.binlog(s, false)
	o.Positions, o.Metrics, o.ReuseChanges = positions, metrics, true
	return binlog.NewReader(o)
}

func (p *Parts) follow(ctx context.Context, s connect.Server, sink cdc.Sink) error {
	if s.Changes != nil {
		return topics.Follow(ctx, p.topics(s, false), sink)
	}
	return binlog.Follow(ctx, p.binlog(s, false), sink)
}

// Replay delivers a server's past changes: from the deployment's own topic if it has one, and otherwise from where its reader reads.
func (p *Parts) Replay(ctx context.Context, s connect.Server, from, to cdc.Point, sink cdc.Sink) error {
	switch {
	case p.Config.Kafka != nil:
		return kafka.Replay(ctx, connect.Kafka(p.Config, s.MySQL), from, to, sink)
	case s.Changes != nil:
		return topics.Replay(ctx, p.topics(s, true), from, to, sink)
	}
	return binlog.Replay(ctx, p.binlog(s, true), from, to, sink)
}

// ReplayDeadLetters is Replay for those of the deployment's own topic, and those of another producer's, as far as the server has any.
func (p *Parts) ReplayDeadLetters(ctx context.Context, s connect.Server, from, to cdc.Point, sink cdc.Sink) error {
	if p.Config.Kafka != nil {
		if err := kafka.ReplayDeadLetters(ctx, connect.Kafka(p.Config, s.MySQL), from, to, sink); err != nil {
			return err
		}
	}
	if s.Changes == nil || s.Changes.DeadLetters == "" {
		return nil
	}
	return topics.ReplayDeadLetters(ctx, p.topics(s, true), from, to, sink)
}

func (p *Parts) catchUp(ctx context.Context, s connect.Server, from time.Time, sink cdc.Sink) error {
	if p.Config.Kafka == nil && s.Changes != nil {
		return topics.CatchUp(ctx, p.topics(s, true), from, sink)
	}
	return p.Replay(ctx, s, cdc.Point{Time: from}, cdc.Point{}, sink)
}
