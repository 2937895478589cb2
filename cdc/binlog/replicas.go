package binlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/fence"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/server"
	"github.com/rebuilder/rebuilder/internal/outage"
)

const (
	replicaTimeout = 5 * time.Second
	// A replica is back once it lags less than returnTimeout, which is well
	// inside replicaTimeout so that it is not passed over again at once.
	returnTimeout = replicaTimeout / 2
	returnPeriod  = 250 * time.Millisecond
)

var errReplicaBack = errors.New("a replica is back")

// replicas fences on every replica that is not passed over.
type replicas struct {
	log     *slog.Logger
	monitor *monitor
	all     []*replica

	mu     sync.Mutex
	latest *fence.Target // the last target on the present connection
}

// replica is used by wait while problem is nil, and otherwise by awaitReturn.
type replica struct {
	*fence.Replica
	addr    string
	problem error
	back    bool
}

func newReplicas(o Options, m *monitor) *replicas {
	rs := &replicas{log: o.Logger, monitor: m}
	for _, config := range o.Replicas {
		rs.all = append(rs.all, &replica{Replica: fence.NewReplica(config), addr: config.Addr})
	}
	rs.update()
	return rs
}

func (rs *replicas) close() {
	for _, r := range rs.all {
		r.Close()
	}
}

// wait reports whether the target is readable on all replicas.
func (rs *replicas) wait(ctx context.Context, source *server.Server, t fence.Target) bool {
	if len(rs.all) == 0 {
		return true
	}
	rs.mu.Lock()
	rs.latest = &t
	rs.mu.Unlock()
	var waits sync.WaitGroup
	for _, r := range rs.list(false) {
		waits.Go(func() {
			if err := r.Wait(ctx, source, t, replicaTimeout); err != nil && ctx.Err() == nil {
				rs.passOver(r, err)
			}
		})
	}
	waits.Wait()
	return len(rs.list(true)) == 0
}

func (rs *replicas) passOver(r *replica, problem error) {
	rs.log.Warn("passing over a replica: changes flow, but the position and the watermark stay until it is back or out of the config",
		"replica", r.addr, "error", problem)
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r.problem = problem
	rs.update()
}

// awaitReturn returns errReplicaBack once a replica that was passed over has caught up.
func (rs *replicas) awaitReturn(ctx context.Context, source *server.Server) error {
	if len(rs.all) == 0 {
		return nil
	}
	for outage.Sleep(ctx, returnPeriod) == nil {
		for _, r := range rs.list(true) {
			rs.mu.Lock()
			latest := rs.latest
			rs.mu.Unlock()
			if latest != nil && r.Wait(ctx, source, *latest, returnTimeout) == nil {
				r.back = true
				return errReplicaBack
			}
		}
	}
	return ctx.Err()
}

// readmit has replicas that are back fenced again, and reports whether there were
// any. It is called between streams, so that none is readmitted without a second sending.
func (rs *replicas) readmit() (readmitted bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.latest = nil
	for _, r := range rs.all {
		if r.back {
			rs.log.Info("a replica is back; sending again what it missed", "replica", r.addr)
			r.problem, r.back, readmitted = nil, false, true
		}
	}
	rs.update()
	return readmitted
}

func (rs *replicas) list(passedOver bool) []*replica {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(rs.all), func(r *replica) bool { return (r.problem != nil) != passedOver })
}

func (rs *replicas) doubts() (doubts []cdc.Doubt) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, r := range rs.all {
		if r.problem != nil {
			doubts = append(doubts, cdc.Doubt{
				Missing: cdc.Fenced, Problem: fmt.Sprintf("the replica %s is passed over: %v", r.addr, r.problem), Fix: "bring it back, or take it out of mysql.replicas",
			})
		}
	}
	return doubts
}

func (rs *replicas) update() {
	var passedOver []ReplicaStatus
	for _, r := range rs.all {
		if r.problem != nil {
			passedOver = append(passedOver, ReplicaStatus{Addr: r.addr, Problem: r.problem.Error()})
		}
	}
	rs.monitor.update(func(s *Status) { s.PassedOver = passedOver })
}
