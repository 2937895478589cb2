package binlog

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/reader"
)

// Reader is a [cdc.Source] that follows the binlog from a saved position, through
// outages and failovers. Of the readers with one name, one reads and the others stand by.
//
// It sends a mark at once and then twice a second. Where it cannot go on from its
// position, it sends an [cdc.OpUnknown] and an [cdc.OpSchema] for all tables, and goes
// on from the present. While it cannot show that the log holds every commit, its marks have doubts.
type Reader struct {
	options Options
	monitor *reader.Monitor
	running atomic.Bool
}

var _ cdc.Source = (*Reader)(nil)

// NewReader checks the options. It does not connect.
func NewReader(o Options) (*Reader, error) {
	if err := o.complete(); err != nil {
		return nil, err
	}
	switch {
	case o.Name == "":
		return nil, errors.New("binlog: Options.Name is empty: set it to the name that this reader and its standbys share")
	case o.Positions == nil:
		return nil, errors.New("binlog: Options.Positions is nil: set it, or use Follow to read without a position")
	}
	m := reader.NewMonitor()
	if err := m.Metrics.Register(o.Metrics); err != nil {
		return nil, err
	}
	return &Reader{options: o, monitor: m}, nil
}

// Run implements [cdc.Source]. It waits for a server that is down. It fails if the
// saved position is of a newer format, or if the server turns out at the start to
// need an operator, as for a missing privilege. It fails with [cdc.ErrInUse] if a reader of
// another MySQL is saving to its store. It may be called again once it has returned.
func (r *Reader) Run(ctx context.Context, sink cdc.Sink) error {
	if r.running.Swap(true) {
		return errors.New("binlog: this Reader is already running")
	}
	defer r.running.Store(false)
	return follow(ctx, r.options, r.monitor, sink)
}

// Ready reports whether the reader stands by, or has a saved position and is reading.
func (r *Reader) Ready() bool { return r.monitor.Ready() }

// Status says what the reader is doing.
func (r *Reader) Status() Status { return statusOf(r.monitor.Status()) }

// Follow is like [Reader.Run], but starts at the present, keeps no position and
// reads beside any other reader. Its first mark shows that reading has begun.
func Follow(ctx context.Context, o Options, sink cdc.Sink) error {
	if err := o.complete(); err != nil {
		return err
	}
	o.Positions = nil
	return follow(ctx, o, reader.NewMonitor(), sink)
}
