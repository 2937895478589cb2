package tally

import (
	"slices"
	"time"
)

// Rhythm returns the latest of some heartbeats, and the usual time between the last few. Each is zero if there are too few.
func Rhythm(beats []time.Time) (last time.Time, period time.Duration) {
	const judged = 10
	beats = slices.CompactFunc(slices.SortedFunc(slices.Values(beats), time.Time.Compare), time.Time.Equal)
	beats = beats[max(0, len(beats)-judged):]
	var pauses []time.Duration
	for i, beat := range beats {
		if last = beat; i > 0 {
			pauses = append(pauses, beat.Sub(beats[i-1]))
		}
	}
	if slices.Sort(pauses); len(pauses) > 0 {
		period = pauses[(len(pauses)-1)/2]
	}
	return last, period
}
