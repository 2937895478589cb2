package lane

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

const (
	// patience is the longest that the stream waits for a lane. Most passes take far less, and a rebuild is given up a little sooner.
	patience = 1100 * time.Millisecond
	// loaderPatience is the same for a rule whose values the application makes, since that may hang at any call.
	loaderPatience = 50 * time.Millisecond
	// A lane that handles fewer than steadyKeys in that time is not waited for when it has no room.
	steadyKeys = 1000
	// passUnits is the room that a pass takes beside its keys.
	passUnits = 200
	// commitsPerUnit is how many of its commits take one more.
	commitsPerUnit = 8
)

var errCannotKeepUp = outage.Trouble{
	Problem: "it cannot keep up with its changes",
	Fix:     "wait for it to catch up. If this lasts, make its queries or its loader faster, raise limits.queries or add workers",
}

// stage is where a lane does one kind of first pass.
type stage struct {
	// late is the room of the passes that begin while an earlier one of their partition is under way.
	late account
	// fullAt is when a pass was last given up for want of that, and slowAt when a small one last took long. The lane's lock guards them.
	fullAt, slowAt time.Time
}

// firstPass is one under way.
type firstPass struct {
	// stage is nil once its keys are written, while marks still wait for it.
	stage  *stage
	ticket *ticket
	// room is zero unless it is behind another.
	room int64
	// hurried says that it found no room and its rule has a loader. It then only deletes, which takes the stream no longer than any rule does.
	hurried bool
	// over is closed once the stream need not wait for it. awaited is what the stream waits for when it has begun: that, the one of the pass before, or nil.
	over, awaited chan struct{}
	// overlaps says that the stream waits for it only after beginning the next, so that Redis is busy while a backlog's next keys are found.
	overlaps bool
	// slowAt is when it will have taken long for its size, or zero for one that is large.
	slowAt time.Time
	// marks wait for it.
	marks  ledger
	timing timing
}

// begin starts the first pass over some work. The channel, unless it is nil, is what the stream is to wait for.
func (l *Lane) begin(ctx context.Context, s *stage, t *ticket, work *plan.Work) (<-chan struct{}, error) {
	p := &firstPass{stage: s, ticket: t, timing: l.beginTiming(work), over: make(chan struct{})}
	units := unitsOf(work)
	if units < steadyKeys {
		p.slowAt = time.Now().Add(patience / 2)
	} else {
		// Two rebuilds of one key would wait for each other's lock.
		p.overlaps = s == &l.known && !work.Rule.Rebuilds() && !t.since.IsZero() && time.Since(t.since) > backlogLag
	}
	admitted, err := l.admit(ctx, p, passUnits+units+int64(work.Commits.Len()/commitsPerUnit), work.Rule.Loader != nil)
	if err != nil {
		return nil, err
	}
	if !admitted {
		l.setAside(errCannotKeepUp, t.since, t)
		l.endTiming(p.timing)
		if work.Rule.Recheck > 0 {
			l.rechecks.standIn(time.Now().Add(work.Rule.Recheck), t.since, t.hold())
		}
		return nil, nil
	}
	t.hold()
	letGo := sync.OnceFunc(func() { close(p.over) })
	l.router.start(func(ctx context.Context) error {
		defer letGo()
		if work.Rule.Loader != nil && !p.hurried {
			defer time.AfterFunc(loaderPatience, letGo).Stop()
		}
		left, err := l.firstPass(ctx, p, work, letGo)
		if err == nil && left != nil {
			l.leaveStage(p)
			letGo()
			err = l.settle(l.confirm(ctx, left), t.since, t)
		}
		if err != nil {
			return err // The marks behind it must stay there.
		}
		l.endTiming(p.timing)
		l.end(p)
		return nil
	})
	return p.awaited, nil
}

// admit lists a pass as open. Where it needs room, that is waited for as long as the lane is only busy, as with a backlog.
// With a loader it is not, since the stream is never to go at the pace of an application.
func (l *Lane) admit(ctx context.Context, p *firstPass, units int64, hasLoader bool) (admitted bool, err error) {
	s, since, handled := p.stage, time.Now(), l.progress.Handled()
	err = outage.Poll(ctx, 2*time.Millisecond, func() (bool, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		now := time.Now()
		precedes := func(o *firstPass) bool { return o.stage == s && o.ticket.partition == p.ticket.partition }
		at := slices.IndexFunc(l.open, precedes)
		first := at < 0
		if !first && s.late.take(units) {
			p.room = units
		} else if !first && hasLoader && s == &l.known {
			p.hurried = !slices.ContainsFunc(l.open, func(o *firstPass) bool { return precedes(o) && o.hurried })
		}
		if admitted = first || p.room > 0 || p.hurried; admitted {
			var overlapped *firstPass
			if !first && l.open[at].overlaps && !slices.ContainsFunc(l.open[at+1:], precedes) {
				overlapped = l.open[at]
			}
			keepsUp := (first || overlapped != nil) && now.Sub(s.slowAt) > waryFor && (s == &l.known || now.Sub(l.troubledAt) > waryFor)
			p.pace(keepsUp || p.hurried, overlapped)
			l.open, l.busyAt = append(l.open, p), now
			return true, nil
		}
		if l.progress.Handled()-handled >= steadyKeys {
			since, handled = now, l.progress.Handled()
		}
		if !hasLoader && now.Sub(since) < patience && now.Sub(s.fullAt) > waryFor {
			return false, nil
		}
		s.fullAt = now
		return true, nil
	})
	return admitted, err
}

// pace settles what the stream waits for. It waits for no pass twice, and for none of a lane that does not keep up. The caller has the lane's lock.
func (p *firstPass) pace(keepsUp bool, overlapped *firstPass) {
	switch {
	case !keepsUp:
		p.overlaps = false
	case !p.overlaps:
		p.awaited = p.over
	case overlapped != nil:
		p.awaited, overlapped.overlaps = overlapped.over, false
	}
}

func (l *Lane) firstPass(ctx context.Context, p *firstPass, work *plan.Work, troubled func()) (*unconfirmed, error) {
	t := p.ticket
	pass := write.Pass{Priority: write.Live, Hurried: p.hurried, Tallied: true, Progress: &l.progress}
	if t.exact {
		pass.Receipts = write.ReceiptsFor(work)
	}
	left, err := l.pass(ctx, work, pass, troubled)
	if err == nil && len(work.Requests) == 0 {
		p.timing.written = time.Now()
	}
	l.ask(t, work.Requests...)
	if err := l.settle(err, t.since, t); err != nil {
		return nil, err
	}
	if err == nil {
		for _, lookup := range work.Lookups {
			l.progress.Add(0, 0, len(lookup.Lists))
		}
	}
	if work.Rule.Loads() && work.Rule.Compares() && len(work.Keys) > 0 && l.recent.Load() == nil {
		l.recent.Store(new(slices.Clone(work.Keys[:min(len(work.Keys), recentSample)])))
	}
	return left, l.scheduleRecheck(ctx, t, work, pass.Receipts)
}

// leaveStage frees a pass's place for the next.
func (l *Lane) leaveStage(p *firstPass) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.stage == nil {
		return
	}
	if now := time.Now(); !p.slowAt.IsZero() && now.After(p.slowAt) {
		p.stage.slowAt = now
	}
	p.stage.late.free(p.room)
	p.stage = nil
}

// end lets the marks that waited for a pass go on.
func (l *Lane) end(p *firstPass) {
	l.leaveStage(p)
	l.mu.Lock()
	defer l.mu.Unlock()
	at := slices.Index(l.open, p)
	if l.behind(at, p.ticket.partition).add(p.marks); !p.marks.isEmpty() {
		l.router.recorder.Ask()
	}
	l.open = slices.Delete(l.open, at, at+1)
	p.ticket.release()
}
