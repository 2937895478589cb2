package topics

import (
	"context"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/broker"
	"github.com/rebuilder/rebuilder/cdc/internal/records"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/feed"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/translate"
)

// tickPeriod is the longest time between two marks, and pumpPeriod how often the pump sees what is due.
const tickPeriod, pumpPeriod = 500 * time.Millisecond, 100 * time.Millisecond

// chunk is a run of changes on its way to the sink.
type chunk struct {
	translate.Run
	// tick is set for one that ends in a mark.
	tick *tick
}

// tick says how far the pump has read, with its chunk.
type tick struct {
	points map[broker.Place]broker.Point
	starts starts
	// proof is zero unless a sample has been passed.
	proof  proof
	watch  cdc.Watch
	doubts []cdc.Doubt
}

// pump reads the topics into chunks, for one turn.
type pump struct {
	*follower
	*decoding
	feed    *feed.Feed
	lookout *lookout
	prover  prover
	out     chan<- chunk

	ticked time.Time
	// checked is when the topics were last checked for a form that cannot be used.
	checked time.Time
}

// run ends with a tick, if the chunks have room for it.
func (p *pump) run(ctx context.Context) error {
	defer p.feed.Wait()
	defer p.lookout.running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.pass = func(ctx context.Context, run translate.Run) error { return p.send(ctx, chunk{Run: run}) }
	p.prover.heardAt = time.Now()
	clock := time.NewTicker(pumpPeriod)
	defer clock.Stop()
	for err := p.tick(ctx, proof{}); ; err = p.step(ctx, clock.C) {
		if err != nil {
			return err
		}
		if ctx.Err() != nil {
			return p.stop(ctx)
		}
	}
}

// stop lets the offsets be committed up to here. Between two steps, all that has been read has been sent.
func (p *pump) stop(ctx context.Context) error {
	select {
	case p.out <- chunk{Run: p.take(), tick: p.newTick(proof{})}:
	default:
	}
	return ctx.Err()
}

func (p *pump) step(ctx context.Context, clock <-chan time.Time) (err error) {
	p.feed.Ask(ctx)
	select {
	case <-ctx.Done():
		return nil
	case answer := <-p.feed.Answers:
		err = p.readAnswer(ctx, answer)
	case seen := <-p.lookout.sights:
		err = p.follow(ctx, seen)
	case now := <-clock:
		p.lookout.look(ctx, &p.prover, p.feed, p.translator.Watch(), now)
	}
	if err != nil {
		return err
	}
	if passed, ok := p.prover.passed(p.feed.Reached); ok || time.Since(p.ticked) >= tickPeriod {
		return p.tick(ctx, passed)
	}
	return p.flush(ctx)
}

func (p *pump) readAnswer(ctx context.Context, answer feed.Answer) error {
	p.received = answer.Received
	if err := p.feed.Read(ctx, answer, p); err != nil {
		return err
	}
	p.bury(ctx)
	for _, n := range p.unusable {
		if n >= recentMessages && time.Since(p.checked) > silentAfter {
			p.checked = time.Now()
			return p.refuseUnusable(ctx, p.translator, recentMessages)
		}
	}
	return ctx.Err() // A dead letter may have been cut short.
}

// Record implements [feed.Visitor].
func (p *pump) Record(ctx context.Context, from broker.Place, r *records.Record) error {
	m, err := p.read(ctx, from, r)
	if m != nil && m.Kind.HasRows() && !m.Snapshot && !m.Time.IsZero() && p.translator.IsAbout(m, p.Heartbeat) {
		p.decoding.run.Target.Received = p.received // The run may have just begun.
		p.translator.AddToTarget(m, &p.decoding.run)
		p.prover.hear(m.Time, time.Now())
	}
	return err
}

// Lost implements [feed.Visitor].
func (p *pump) Lost(ctx context.Context, topic, what string) error {
	p.prover.forget()
	p.lookout.distrust()
	if needed, err := p.translator.Needs(ctx, topic); !needed || err != nil {
		return err
	}
	p.Logger.Warn("changes may have been lost before they were read; sweeping", "cause", what)
	p.monitor.Metrics.Gaps.Inc()
	p.decoding.run.Target.Received = time.Now()
	return p.translator.Lost(ctx, topic, what, &p.decoding.run)
}

// follow takes up the partitions that have come and gone, and the sample that was taken of them.
func (p *pump) follow(ctx context.Context, seen sight) error {
	gone, taken, err := p.lookout.take(seen, p.feed, p.translator.Watches)
	if err != nil {
		return err
	}
	if p.metrics.backlog.Set(float64(p.lookout.backlog)); taken != nil {
		p.prover.add(*taken)
	}
	for _, place := range gone {
		if err := p.Lost(ctx, place.Topic, feed.Gone(place)); err != nil {
			return err
		}
	}
	return nil
}

func (p *pump) tick(ctx context.Context, passed proof) error {
	p.ticked = time.Now()
	if err := p.translator.Tend(ctx, &p.decoding.run); err != nil {
		return err
	}
	return p.send(ctx, chunk{Run: p.take(), tick: p.newTick(passed)})
}

func (p *pump) newTick(passed proof) *tick {
	return &tick{points: p.feed.Points(), starts: p.lookout.starts, proof: passed, watch: p.translator.Watch(), doubts: p.lookout.doubts(p.prover.heardAt)}
}

func (p *pump) send(ctx context.Context, c chunk) error {
	select {
	case p.out <- c:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
