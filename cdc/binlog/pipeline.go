package binlog

import (
	"context"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/reader"
)

// pipeline holds the stages and the position that outlast a connection.
type pipeline struct {
	Options
	monitor  *reader.Monitor
	saver    *positionSaver
	delivery *delivery
	spares   spares
	replicas *reader.Replicas
	claims   reader.Claims

	// sent is the position after the last batch that was sent, or nil before a first start.
	sent *position
	// held is where the position stays while a replica is passed over, and otherwise nil.
	held *position
	// ended is how reading last ended. It has no watch if it never has.
	ended reading
	// lost says why reading cannot go on from sent, until a gap has been sent.
	lost string
}

func newPipeline(ctx context.Context, o Options, m *reader.Monitor, sink cdc.Sink, sinkFailed func()) *pipeline {
	showSaved(m, nil)
	spares := newSpares(o.ReuseChanges)
	return &pipeline{
		Options:  o,
		monitor:  m,
		saver:    newPositionSaver(o.Positions, m, o.Logger),
		delivery: deliver(ctx, sink, m, spares, sinkFailed),
		spares:   spares,
		replicas: reader.NewReplicas(o.Replicas, o.Logger, m),
	}
}
