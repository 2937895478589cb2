package state

import "slices"

// Indexing says whether a worker finds a rule's keys with a * in its index, or why it walks the keyspace for them.
// It is empty for a rule that has no such key, and for a worker of a release that had no index.
type Indexing string

// The states of an index.
const (
	IndexReady Indexing = "ready"
	// IndexFilling is that of one which will soon be ready.
	IndexFilling Indexing = "filling"
	// IndexOff says that the operator wants none, or that the process only runs a command.
	IndexOff         Indexing = "off"
	IndexUnreachable Indexing = "unreachable"
	IndexFull        Indexing = "full"
	IndexRefused     Indexing = "refused"
)

// Indexing returns the worst state among the workers that have the rule's partitions.
func (s Status) Indexing() (worst Indexing) {
	order := []Indexing{IndexReady, IndexFilling, IndexOff, IndexUnreachable, IndexFull, IndexRefused}
	for _, from := range s.streams {
		for partition := range from.partitions {
			if state := from.indexing[partition]; slices.Index(order, state) > slices.Index(order, worst) {
				worst = state
			}
		}
	}
	return worst
}
