package binlog

import (
	"slices"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/fence"
)

// Fence names a way of waiting until a change is readable on a server.
type Fence string

// The fences. All but FenceDelay are exact.
const (
	// FenceGTID waits for the server to have executed the transaction's GTID.
	FenceGTID Fence = fence.GTID
	// FenceCommits waits out the commits under way, on MySQL without GTIDs.
	FenceCommits Fence = fence.Commits
	// FenceSnapshot waits for MariaDB's snapshot position.
	FenceSnapshot Fence = fence.Snapshot
	// FencePosition waits for a replica without GTIDs to reach the source's position.
	FencePosition Fence = fence.Position
	// FenceDelay waits a fixed time, where no barrier works. A slower commit gets past it.
	FenceDelay Fence = fence.Delay
)

// Status is what a [Reader] is doing.
type Status struct {
	// Reading says that the binlog is being read; Standby that another reader is doing it.
	Reading bool `json:"reading"`
	Standby bool `json:"standby"`
	// Problem says why the reader does neither, if it knows.
	Problem string `json:"problem,omitempty"`
	// Server identifies the server last connected to, as [cdc.Origin] does.
	Server string `json:"server,omitempty"`
	// Fence is the fence on that server. For FenceDelay, Advice says how to get an exact one.
	Fence  Fence  `json:"fence,omitempty"`
	Advice string `json:"advice,omitempty"`
	// Position, as FILE:OFFSET, and GTIDs are the saved position. Either may be empty.
	Position string `json:"position,omitempty"`
	GTIDs    string `json:"gtids,omitempty"`
	// Mark is the time of the last mark that the sink took.
	Mark time.Time `json:"mark,omitzero"`
	// Doubts are that mark's. They say why no later time can be vouched for.
	Doubts []cdc.Doubt `json:"doubts,omitempty"`
	// PassedOver lists the replicas that changes no longer wait for. While there
	// are any, the marks' time and the position stay.
	PassedOver []ReplicaStatus `json:"passed_over,omitempty"`
}

// ReplicaStatus describes the fence on one replica.
type ReplicaStatus struct {
	Addr string `json:"addr"`
	// Fence is set if the replica can be fenced, and Problem if not.
	Fence   Fence  `json:"fence,omitempty"`
	Problem string `json:"problem,omitempty"`
}

// monitor holds the status and the metrics that the parts of a run report.
type monitor struct {
	metrics *metrics

	mu     sync.Mutex
	status Status
	saved  bool // the store holds a position
}

func newMonitor() *monitor { return &monitor{metrics: newMetrics()} }

func (m *monitor) update(change func(*Status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
	m.metrics.show(m.status)
}

func (m *monitor) setSaved(p *position) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.saved, m.status.Position, m.status.GTIDs = p != nil, "", ""
	if p != nil {
		m.status.Position = p.coordinate().String()
		m.status.GTIDs, _ = p.gtids()
	}
}

func (m *monitor) ready() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status.Standby || m.status.Reading && m.saved
}

func (m *monitor) snapshot() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	status := m.status
	status.PassedOver, status.Doubts = slices.Clone(status.PassedOver), slices.Clone(status.Doubts)
	return status
}
