package binlog

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/dump"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/internal/schema"
)

const (
	markPeriod = 500 * time.Millisecond
	// blindWait is how long a restore is taken to last where its session cannot be seen.
	blindWait = 5 * time.Second
)

// gapError ends a stream, so that the next begins with a gap.
type gapError string

func (e gapError) Error() string { return string(e) }

// errUnlogged comes once the server has stopped taking writes that it does not log.
const errUnlogged gapError = "the server has transactions that its binlog never showed, as after restoring a dump"

// witness gathers the evidence that the log holds every commit, and hands the batcher the times that it earns.
type witness struct {
	server *server.Server
	out    *batcher
	log    *slog.Logger
	// listed says that the server is the writable one of several hosts.
	listed bool

	upstream  upstream
	promotion promotion
	// suspect is where the log ended when the server first had purged transactions that were not read yet.
	suspect *logpos.Coordinate
	// unloggedAt is when the server was last known to take writes that it does not log, or zero if it never was.
	unloggedAt time.Time
	doubts     []cdc.Doubt
}

// begin takes the first look, and repeats the position's mark. On a replica that may be the time of a first start, which is not earned yet.
func (w *witness) begin(ctx context.Context, mark time.Time) error {
	w.out.markAt(mark)
	err := w.look(ctx)
	if !w.upstream.last.IsZero() {
		w.out.dropMark()
	}
	return err
}

// look notes the time, then the evidence, and then the binlog's end. What was committed before an earned time lies before that end.
func (w *witness) look(ctx context.Context) error {
	read, began := w.out.readTo(), time.Now()
	now, err := schema.Now(ctx, w.server.DB)
	if err != nil {
		return err
	}
	inCharge, err := w.isInCharge(ctx)
	if err != nil {
		return err
	}
	channels, err := w.server.Channels(ctx)
	if err != nil {
		return err
	}
	purged, err := w.server.Purged(ctx)
	if err != nil {
		return err
	}
	end, err := w.server.End(ctx)
	if err != nil {
		return err
	}
	if end.Before(read) { // after a reset the server may go on sending heartbeats for a file that is gone
		return &dump.RefusedError{Message: "it was reset, and now ends at " + end.String()}
	}
	earned, doubts := w.upstream.look(now, channels)
	if err := w.promotion.look(now, time.Since(began), w.server.ID, channels, len(doubts) > 0); err != nil {
		return err
	}
	w.out.setSources(w.promotion.sources)
	if omits := w.server.Omits(channels); omits || w.hasUnlogged(purged, read, end) {
		if doubts, err = w.awaitLogging(ctx, omits); err != nil {
			return err
		}
	} else if !inCharge {
		doubts = append(doubts, cdc.Doubt{
			Missing: cdc.Applied, Problem: "the host that is being read has become read-only, so commits may be going to another", Fix: "make one of the listed hosts writable",
		})
	} else if !earned.IsZero() && w.suspect == nil {
		w.out.addSample(sample{time: earned, end: end})
	}
	w.report(doubts)
	return nil
}

// isInCharge reports whether commits still go to this server. A demoted primary has a clock that goes on
// and a log that is read to its end, so its time would pass the first commits of its successor.
func (w *witness) isInCharge(ctx context.Context) (bool, error) {
	if w.listed {
		if writable, err := w.server.Writable(ctx); !writable {
			return false, err
		}
	}
	return true, w.server.CheckAddress(ctx)
}

// hasUnlogged reports whether the server has transactions that reading will never come to. Reading had got to read before the call.
func (w *witness) hasUnlogged(purged *logpos.Set, read, end logpos.Coordinate) bool {
	switch {
	case !w.unloggedAt.IsZero():
		return true
	case w.out.hasRead(purged):
		w.suspect = nil
	case w.suspect == nil: // They may have been sent before their file was purged.
		w.suspect = &end
	case read.Reached(*w.suspect):
		return true
	}
	return false
}

// awaitLogging returns the doubt about writes that bypass the log or, once they are over, errUnlogged.
// A dump announces its transactions before it loads them, so a sweep at once would come too early.
func (w *witness) awaitLogging(ctx context.Context, omits bool) ([]cdc.Doubt, error) {
	if omits || w.unloggedAt.IsZero() {
		w.unloggedAt = time.Now()
	}
	w.out.setUnlogged()
	if omits {
		return []cdc.Doubt{{Missing: cdc.Logged, Problem: server.ErrUnloggedReplica.Err.Error(), Fix: server.ErrUnloggedReplica.Fix}}, nil
	}
	sessions, visible, err := w.server.UnloggedSessions(ctx)
	doubt := cdc.Doubt{Missing: cdc.Logged, Problem: errUnlogged.Error()}
	switch {
	case err != nil:
		return nil, err
	case len(sessions) > 0:
		doubt.Fix = "wait for MySQL's connection " + strings.Join(sessions[:min(len(sessions), 5)], ", ") + ", which has sql_log_bin off. Every rule is swept when it is done"
	case !visible && time.Since(w.unloggedAt) < blindWait:
		doubt.Fix = "every rule will be swept in a moment. If a restore is still running by then, run rebuilder sweep when it ends"
	default:
		return nil, errUnlogged
	}
	return []cdc.Doubt{doubt}, nil
}

func (w *witness) report(doubts []cdc.Doubt) {
	for _, d := range doubts {
		if !slices.Contains(w.doubts, d) {
			w.log.Warn("the watermark waits: "+d.Problem, "evidence", d.Missing, "fix", d.Fix)
		}
	}
	if len(doubts) == 0 && len(w.doubts) > 0 {
		w.log.Info("the binlog holds every commit again")
	}
	w.doubts = doubts
	w.out.setDoubts(doubts)
}
