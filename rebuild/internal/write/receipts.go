package write

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// Receipts has a digest of each string that the first pass over some work has stored.
// Behind an exact fence that string is no older than the change, so while Redis holds it, the recheck has nothing to load.
type Receipts struct {
	// Began is before the first load.
	Began time.Time
	work  *plan.Work

	mu      sync.Mutex
	digests map[string]uint64
}

// ReceiptsFor returns nil for work whose recheck does more than load whole strings by SQL.
func ReceiptsFor(work *plan.Work) *Receipts {
	if b := work.Rule; b.Recheck <= 0 || !b.Loads() || b.IsCollection() || b.Loader != nil || b.Notify != "" || len(work.Lookups)+len(work.Unread) > 0 {
		return nil
	}
	return &Receipts{Began: time.Now(), work: work}
}

// note leaves out big strings, which are not worth reading back.
func (w *Writer) note(r *Receipts, values []Value, outcomes []Outcome) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, outcome := range outcomes {
		if v := values[i]; outcome == Stored && len(v.Items[0]) <= w.Limits.StringBytes {
			if r.digests == nil {
				r.digests = make(map[string]uint64, len(values))
			}
			r.digests[v.Key] = maphash.String(w.seed, v.Items[0])
		}
	}
}

// take returns the digests so far. A late load may go on to note more.
func (r *Receipts) take() map[string]uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	digests := r.digests
	r.digests = nil
	return digests
}

// Spare takes out of the receipts' work each key that still holds what was stored for it. Keys that cannot be read stay.
func (w *Writer) Spare(ctx context.Context, all []*Receipts) {
	stored := plan.Map(all, (*Receipts).take)
	var names []string
	for i, r := range all {
		for _, k := range r.work.Keys {
			if _, ok := stored[i][k.Name]; ok {
				names = append(names, k.Name)
			}
		}
	}
	held := make(map[string]uint64, len(names))
	for chunk := range slices.Chunk(names, plan.RowsPerQuery) {
		if w.cache.Read(ctx, chunk, func(at int, value string) { held[chunk[at]] = maphash.String(w.seed, value) }) != nil {
			break
		}
	}
	for i, r := range all {
		_, r.work.Keys = plan.Divide(r.work.Keys, func(k plan.Key) bool {
			want, wasStored := stored[i][k.Name]
			have, isHeld := held[k.Name]
			return wasStored && isHeld && have == want
		})
	}
}
