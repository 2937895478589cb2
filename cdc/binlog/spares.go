package binlog

import "github.com/rebuilder/rebuilder/cdc"

// leastSpare is the smallest batch whose slice is used again. So the large slices of a backlog go when it ends.
const leastSpare = maxBatchChanges / 8

// spares holds slices of changes that the sink is done with. They are most of what a backlog would allocate. A nil one holds none.
type spares chan []cdc.Change

func newSpares(reuse bool) spares {
	if !reuse {
		return nil
	}
	return make(spares, 2)
}

func (s spares) put(changes []cdc.Change) {
	if s == nil || len(changes) < leastSpare {
		return
	}
	for i := range changes {
		changes[i].Before, changes[i].After = nil, nil
	}
	select {
	case s <- changes[:0]:
	default:
	}
}

// get returns an empty slice, which is likely to have room for so many.
func (s spares) get(size int) []cdc.Change {
	select {
	case changes := <-s:
		return changes
	default:
		return make([]cdc.Change, 0, size)
	}
}
