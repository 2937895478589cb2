package state

import (
	"context"
	"strconv"
	"time"

	"github.com/rebuilder/rebuilder/internal/consistency"
)

// windowKey ends the name of the hash that has the sample of recent commits.
const windowKey = "consistency"

// UpdateWindow implements [consistency.Store]. The hash expires once all of it is too old to count.
func (s *Store) UpdateWindow(ctx context.Context, edit func(w *consistency.Window, now time.Time)) error {
	return swapOne(ctx, s.rdb, s.key(windowKey), func(f fields, now time.Time) (patch, error) {
		w := decodeWindow(f)
		before := encodeWindow(w)
		edit(&w, now)
		after := encodeWindow(w)
		after["v"] = strconv.Itoa(formatVersion)
		return patch{before: before, after: after, ttl: consistency.Period}, nil
	})
}

// Consistency returns the counts of the recent commits of all workers, and the period that they cover. It writes nothing.
func (s *Store) Consistency(ctx context.Context) (counts consistency.Counts, period time.Duration, err error) {
	err = swapOne(ctx, s.rdb, s.key(windowKey), func(f fields, now time.Time) (patch, error) {
		counts, period = decodeWindow(f).Counts(now)
		return patch{}, nil
	})
	return counts, period, err
}

// slotsOf returns them by the start of their fields' names.
func slotsOf(w *consistency.Window) map[string]*consistency.Slot {
	return map[string]*consistency.Slot{"current:": &w.Current, "previous:": &w.Previous}
}

func decodeWindow(f fields) (w consistency.Window) {
	for name, slot := range slotsOf(&w) {
		slot.Since, slot.Resolution = f.time(name+"since"), time.Duration(f.number(name+"resolution"))*time.Millisecond
		for class := range slot.Sets {
			slot.Sets[class] = consistency.DecodeSet(f[name+strconv.Itoa(class)])
		}
	}
	return w
}

func encodeWindow(w consistency.Window) fields {
	f := fields{}
	for name, slot := range slotsOf(&w) {
		f.set(name+"since", millis(slot.Since))
		f.set(name+"resolution", strconv.FormatInt(slot.Resolution.Milliseconds(), 10))
		for class, set := range slot.Sets {
			f.set(name+strconv.Itoa(class), set.Encode())
		}
	}
	return f
}
