// Package reader holds what the readers of a binlog and of another producer's topics share:
// their lock, their status and metrics, and their wait for replicas.
package reader

import (
	"slices"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
)

// Fence names a way of waiting until a change is readable on a server.
type Fence string

// Status is what a reader is doing.
type Status struct {
	// Reading says that changes are being read; Standby that another reader is doing it.
	Reading bool `json:"reading"`
	Standby bool `json:"standby"`
	// Problem says why the reader does neither, if it knows.
	Problem string `json:"problem,omitempty"`
	// Server identifies the server last connected to, as [cdc.Origin] does.
	Server string `json:"server,omitempty"`
	// Fence is the fence on that server. For a delay, Advice says how to get an exact one.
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

// Monitor holds the status and the metrics that the parts of a run report.
type Monitor struct {
	Metrics *Metrics

	mu     sync.Mutex
	status Status
	saved  bool // the store holds a position
}

// NewMonitor returns one whose metrics are not registered.
func NewMonitor() *Monitor { return &Monitor{Metrics: newMetrics()} }

// Update changes the status.
func (m *Monitor) Update(change func(*Status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
	m.Metrics.show(m.status)
}

// SetSaved says whether the store holds a position, and which.
func (m *Monitor) SetSaved(saved bool, position, gtids string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.saved, m.status.Position, m.status.GTIDs = saved, position, gtids
}

// Ready reports whether the reader stands by, or has a saved position and is reading.
func (m *Monitor) Ready() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status.Standby || m.status.Reading && m.saved
}

// Status returns a copy of the status.
func (m *Monitor) Status() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	status := m.status
	status.PassedOver, status.Doubts = slices.Clone(status.PassedOver), slices.Clone(status.Doubts)
	return status
}
