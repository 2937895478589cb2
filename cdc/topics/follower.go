package topics

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/broker"
	"github.com/rebuilder/rebuilder/cdc/internal/fence"
	"github.com/rebuilder/rebuilder/cdc/internal/reader"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/cdc/internal/watchlist"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/feed"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/gate"
	"github.com/rebuilder/rebuilder/internal/outage"
)

// steadyAfter is how long a connection must last for the next to be tried without a pause.
const steadyAfter = 5 * time.Second

// follower reads the topics for as long as its context lasts, in any number of turns.
type follower struct {
	Options
	client      *broker.Client
	choice      choice
	monitor     *reader.Monitor
	metrics     metrics
	replicas    *reader.Replicas
	deadLetters *broker.DeadLetters
	outage      *outage.Server
	claims      reader.Claims

	// worked says that the setup has been good enough to read or stand by.
	worked bool
	warned sync.Once
	// followed is where the last turn ended. Without a group, the next begins there.
	followed position
	// lag is the last turn's [gate.Keeper.Lag].
	lag time.Duration
}

func newFollower(o Options, m *reader.Monitor, counts metrics) *follower {
	f := &follower{
		Options: o, client: o.connect(), choice: o.choice(), monitor: m, metrics: counts,
		replicas: reader.NewReplicas(o.Replicas, o.Logger, m), outage: outage.New("MySQL at "+o.MySQL.Addr, o.Logger),
	}
	if f.deadLetters = (&broker.DeadLetters{Client: f.client}); o.Group != "" {
		f.deadLetters.Topic = broker.TopicSpec{Name: o.DeadLetters, Partitions: 1}
	}
	return f
}

func (f *follower) close() {
	f.replicas.Close()
	f.client.Close()
}

func (f *follower) group() group { return group{f.client, f.Group} }

func follow(ctx context.Context, o Options, m *reader.Monitor, counts metrics, sink cdc.Sink) error {
	f := newFollower(o, m, counts)
	defer f.close()
	for pauses := outage.NewBackoff(); ctx.Err() == nil; _ = outage.Sleep(ctx, pauses.NextBackOff()) {
		began := time.Now()
		err := f.connect(ctx, sink)
		if failure, ok := errors.AsType[sinkError](err); ok {
			return failure.error
		}
		if ctx.Err() != nil {
			break
		}
		if fatal := f.report(err); fatal != nil {
			return fatal
		}
		if time.Since(began) > steadyAfter {
			pauses.Reset()
		}
	}
	return nil
}

// report tells the operator why a turn ended, or returns the reason if it ends the run.
func (f *follower) report(err error) error {
	if fatal, ok := errors.AsType[feed.FatalError](err); ok {
		return fatal.Unwrap()
	}
	err = server.Explain(err)
	switch isSetup := errors.As(err, new(*server.SetupError)); {
	case errors.Is(err, watchlist.ErrPattern):
		return err
	case isSetup && !f.worked:
		return fmt.Errorf("MySQL at %s: %w", f.MySQL.Addr, err)
	case errors.Is(err, errCutOff):
		f.Logger.Warn("giving up the reader's lock until Kafka answers again, so that a standby may try", "name", f.Name)
	case errors.Is(err, errRival), errors.Is(err, errServerBack), errors.Is(err, reader.ErrReplicaBack),
		errors.Is(err, server.ErrMoved), errors.Is(err, server.ErrGTIDMode):
		f.Logger.Info("starting again from the committed offsets", "cause", err)
	default:
		f.outage.Failed(err)
	}
	f.monitor.Update(func(s *Status) { s.Problem = err.Error() })
	return nil
}

// connect waits for a turn on one server, and takes it.
func (f *follower) connect(ctx context.Context, sink cdc.Sink) error {
	s, err := server.Connect(ctx, f.MySQL)
	if err != nil {
		return err
	}
	defer s.Close()
	defer f.monitor.Update(func(s *Status) { s.Reading, s.Standby, s.Doubts = false, false, nil })
	defer f.metrics.backlog.Set(0)
	f.monitor.Update(func(status *Status) { status.Server = s.ID })

	connected, disconnect := context.WithCancelCause(ctx)
	defer disconnect(nil)
	defer reader.RunWatcher(ctx, s.Watch, disconnect)()
	slot := 0
	if f.Group != "" {
		l, err := f.takeLock(connected, s)
		if err != nil {
			return cause(connected, err)
		}
		defer l.Release()
		defer reader.RunWatcher(context.WithoutCancel(ctx), l.Hold, disconnect)()
		slot = l.Slot
	}
	f.replicas.Readmit()
	t, err := f.newTurn(connected, s, slot)
	if err != nil {
		return cause(connected, err)
	}
	return t.run(connected, sink)
}

// takeLock first waits for Kafka, so that no reader takes the lock that cannot use it.
func (f *follower) takeLock(ctx context.Context, s *server.Server) (*reader.Lock, error) {
	if err := f.client.Retry(ctx, func() error { _, err := f.group().load(ctx); return err }); err != nil {
		return nil, feed.NewFatal(err)
	}
	if len(f.Replicas) > 0 && !s.GTIDs { // They are then fenced by the server's own position.
		if _, err := s.End(ctx); err != nil {
			return nil, err
		}
	}
	return reader.TakeLock(ctx, s, f.Name, f.group(), func() error {
		f.worked = true
		f.outage.Answered()
		f.Logger.Info("standing by: another reader of this name is reading", "name", f.Name)
		f.monitor.Update(func(s *Status) { s.Standby, s.Problem = true, "" })
		return nil
	})
}

// awaitReplicas reports whether they all show what the server shows now.
func (f *follower) awaitReplicas(ctx context.Context, s *server.Server, g *gate.Gate) (bool, error) {
	if len(f.Replicas) == 0 {
		return true, nil
	}
	present, err := g.Present(ctx)
	return err == nil && f.replicas.Wait(ctx, s, present), err
}

// cause prefers the reason why ctx ended to the error that its ending brought about.
func cause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (f *follower) announce(from start) {
	f.outage.Answered()
	f.Logger.Info("reading the topics", "format", f.Format, "topics", f.Topics, "partitions", len(from.points), "group", f.Group)
	if missing := f.choice.missing(from.leaders); len(missing) > 0 {
		f.Logger.Warn("some topics do not exist; they are read when they do", "topics", missing)
	}
	if !f.hasHeartbeat() && !f.worked && f.Group != "" {
		f.Logger.Info("there is no heartbeat, so the watermark stays unknown and filters answer unknown")
	}
	f.worked = true
	f.showFence(from.Fence)
	f.monitor.Update(func(s *Status) { s.Reading, s.Standby, s.Problem = true, false, "" })
}

func (f *follower) showFence(kind string) {
	if f.monitor.Status().Fence == kind {
		return
	}
	advice := ""
	if kind == fence.Delay {
		advice = gate.Advice(f.Format)
		f.warned.Do(func() { f.Logger.Warn("no exact fence works: " + advice) })
	}
	f.monitor.Update(func(s *Status) { s.Fence, s.Advice = kind, advice })
}
