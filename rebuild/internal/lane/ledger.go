package lane

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
)

const (
	// recordPause is how long a ledger that could not be stored waits to be tried again. It is half the time between two marks.
	recordPause = 250 * time.Millisecond
	// marksApart is about how long a mark takes to come down all partitions. Recording only the first would leave the watermark a whole mark behind.
	marksApart = 50 * time.Millisecond
	// maxSightings is how many of the latest a ledger keeps.
	maxSightings = 10_000
)

// ledger is what a lane has yet to store. However long that takes, it stays small.
type ledger struct {
	marks     []state.Mark
	requests  []state.Request
	sightings []state.Sighting
	held      tickets
	// urgent says that it is to be stored at once.
	urgent bool
}

func (g *ledger) isEmpty() bool { return len(g.marks)+len(g.requests)+len(g.sightings) == 0 }

// add takes in what came later.
func (g *ledger) add(later ledger) {
	for _, m := range later.marks {
		last := len(g.marks) - 1
		for last >= 0 && g.marks[last].Partition != m.Partition {
			last--
		}
		if last < 0 || !g.marks[last].Absorb(m) {
			g.marks = append(g.marks, m)
		}
	}
	for _, q := range later.requests {
		if at := slices.IndexFunc(g.requests, func(have state.Request) bool { return have.Kind == q.Kind }); at >= 0 {
			g.requests[at].Absorb(q)
		} else {
			g.requests = append(g.requests, q)
		}
	}
	g.sightings = append(g.sightings, later.sightings...)
	g.sightings = g.sightings[max(0, len(g.sightings)-maxSightings):]
	g.held.keep(later.held...)
	g.urgent = g.urgent || later.urgent
}

// recorder stores the ledgers of all lanes, in shared pipelines. A rule whose state cannot be reached holds up no other.
type recorder struct {
	state State
	redis *outage.Server
	lanes []*Lane
	// period is the least time between two records of a rule that has nothing but marks.
	period time.Duration
	// A round ends once the urgent ledgers have been stored, or that has failed.
	*outage.Rounds
}

func newRecorder(stored State, redis *outage.Server, lanes []*Lane) *recorder {
	return &recorder{state: stored, redis: redis, lanes: lanes, period: state.Period(len(lanes)), Rounds: outage.NewRounds()}
}

func (r *recorder) run(ctx context.Context) error {
	// whole is when the last round began that took every ledger.
	var whole time.Time
	for left := false; ; {
		var again <-chan time.Time
		if left {
			again = time.After(max(recordPause, time.Until(whole.Add(r.period))))
		}
		select {
		case <-r.Due():
		case <-again:
		case <-ctx.Done():
			return ctx.Err()
		}
		all := time.Since(whole) > r.period-recordPause
		gather := time.Millisecond // for the rest of what one batch asks for
		if all && r.period > 0 {
			whole, gather = time.Now(), marksApart
		}
		_ = outage.Sleep(ctx, gather) // The round sees that ctx has ended.
		var err error
		if left, err = r.round(ctx, all); err != nil {
			return err
		}
	}
}

// round stores the urgent ledgers, or all, and reports whether any is left.
func (r *recorder) round(ctx context.Context, all bool) (left bool, err error) {
	defer r.Begin()()
	var (
		lanes   []*Lane
		ledgers []ledger
		reports []state.Report
	)
	for _, l := range r.lanes {
		g, waiting := l.takeLedger(all)
		if left = left || waiting; !g.isEmpty() {
			report := state.Report{Rule: l.stored, Requests: g.requests, Marks: g.marks, Sightings: g.sightings}
			report.Tally.Dirty, report.Tally.Found = l.writer.TakeTally()
			lanes, ledgers, reports = append(lanes, l), append(ledgers, g), append(reports, report)
		}
	}
	call := r.redis.Begin()
	for i, err := range r.state.Record(ctx, reports) {
		switch {
		case err == nil:
			lanes[i].noteStored(ledgers[i])
			call.Answered()
			continue
		case ctx.Err() != nil:
			return false, ctx.Err()
		case errors.Is(err, state.ErrNewerFormat):
			return false, err
		case !outage.IsTrouble(err) && !errors.Is(err, state.ErrMissing): // A rule is registered late if a master was down at the start.
			call.Failed(err)
		}
		lanes[i].putBack(ledgers[i])
		left = true
	}
	return left, nil
}
