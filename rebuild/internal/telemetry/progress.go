package telemetry

import "sync/atomic"

// Progress counts what a command or a job has done. Its zero value is ready.
type Progress struct {
	// Other counts the keys, or a replay's changes, that were handled without a write.
	Stored, Deleted, Other atomic.Int64
	// Resumed counts what other runs did. Total is an estimate, or zero if there is none.
	Resumed, Total atomic.Int64

	holding   atomic.Value
	postponed atomic.Int64
}

// Add counts keys. It does nothing on a nil Progress.
func (p *Progress) Add(stored, deleted, other int) {
	if p != nil {
		p.Stored.Add(int64(stored))
		p.Deleted.Add(int64(deleted))
		p.Other.Add(int64(other))
	}
}

// Handled counts all that this run has done.
func (p *Progress) Handled() int64 { return p.Stored.Load() + p.Deleted.Load() + p.Other.Load() }

// Postpone says that some keys are left to a background job. It does nothing on a nil Progress.
func (p *Progress) Postpone() {
	if p != nil {
		p.postponed.Add(1)
	}
}

// Postponed counts the calls of Postpone.
func (p *Progress) Postponed() int64 { return p.postponed.Load() }

// Hold says why the work is waiting, or with "" that it is not.
func (p *Progress) Hold(reason string) { p.holding.Store(reason) }

// Holding returns the last reason given to Hold.
func (p *Progress) Holding() string {
	reason, _ := p.holding.Load().(string)
	return reason
}
