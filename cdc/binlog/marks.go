package binlog

import (
	"slices"
	"time"

	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
)

// maxSamples covers half an hour of lag before samples are thinned.
const maxSamples = 3600

// sample says that every commit before a time lies before a place in the binlog.
type sample struct {
	time time.Time
	end  logpos.Coordinate
}

// marks decides which times reading has passed.
type marks struct {
	waiting []sample
	// Reading has got to read, and has passed every commit before covered.
	read    logpos.Coordinate
	covered time.Time

	due  time.Time // released and not yet taken
	last time.Time // the last released
}

// add takes a new sample. While a backlog keeps samples waiting, it releases the covered time instead.
func (m *marks) add(s sample) {
	if len(m.waiting) == maxSamples {
		for i := range maxSamples / 2 {
			m.waiting[i] = m.waiting[2*i]
		}
		m.waiting = m.waiting[:maxSamples/2]
	}
	m.waiting = append(m.waiting, s)
	if !m.reach(m.read, m.covered) && len(m.waiting) > 1 && m.covered.After(m.last) && m.covered.Before(m.waiting[0].time) {
		m.release(m.covered)
	}
}

// reach releases the latest sample that reading has passed, and reports whether there was one.
func (m *marks) reach(read logpos.Coordinate, covered time.Time) bool {
	m.read, m.covered = read, covered
	n := 0
	for n < len(m.waiting) && read.Reached(m.waiting[n].end) {
		n++
	}
	if n > 0 {
		m.release(m.waiting[n-1].time)
		m.waiting = slices.Delete(m.waiting, 0, n)
	}
	return n > 0
}

func (m *marks) release(t time.Time) { m.due, m.last = t, t }

// take returns the mark that is due, or the zero time.
func (m *marks) take() time.Time {
	due := m.due
	m.due = time.Time{}
	return due
}
