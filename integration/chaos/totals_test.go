//go:build !byaddress

package chaos_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// totals is what some runs have shown.
type totals struct {
	Faults, Rounds, Commits int64
	// Strict counts the rounds in which no writes were lost, and Compared the keys that were right at the end of one.
	Strict, Compared int64
	Reads            reads
	// Sweeps are by reason.
	Sweeps map[string]int
	// Recoveries has the time from the end of each round's faults until Redis was right.
	Recoveries []time.Duration
	Trends     []trend
}

func (t *totals) add(more totals) {
	t.Faults, t.Rounds, t.Commits = t.Faults+more.Faults, t.Rounds+more.Rounds, t.Commits+more.Commits
	t.Strict, t.Compared = t.Strict+more.Strict, t.Compared+more.Compared
	t.Reads.add(more.Reads)
	t.Recoveries, t.Trends = append(t.Recoveries, more.Recoveries...), append(t.Trends, more.Trends...)
	if t.Sweeps == nil {
		t.Sweeps = map[string]int{}
	}
	for reason, n := range more.Sweeps {
		t.Sweeps[reason] += n
	}
}

// tables is for docs/faults.md. Only runs that have passed are added up, so none has a stale read.
func (t *totals) tables() string {
	var b strings.Builder
	line := func(measure, result string) { fmt.Fprintf(&b, "| %s | %s |\n", measure, result) }
	b.WriteString("| Measure | Result |\n|---|--:|\n")
	line("Faults", fmt.Sprintf("%s, in %s rounds, %s of them with no writes lost", humanize.Comma(t.Faults), humanize.Comma(t.Rounds), humanize.Comma(t.Strict)))
	line("Commits", humanize.Comma(t.Commits))
	line("Checked reads", humanize.Comma(t.Reads.Checked))
	line("Checked lookups in the filter", humanize.Comma(t.Reads.Lookups))
	line("Stale reads past the watermark, and rows that the filter denied", "0")
	line("Old reads while lost Redis writes were not yet replayed", humanize.Comma(t.Reads.InLoss))
	line("Old reads of the rule without leases, before its recheck", humanize.Comma(t.Reads.BeforeRecheck))
	line("Not counted: misses", humanize.Comma(t.Reads.Missed))
	line("Not counted: hits while the watermark was unknown", humanize.Comma(t.Reads.Unbounded))
	line("Not counted: reads that failed", humanize.Comma(t.Reads.Failed))
	line("Keys compared and right after a round", humanize.Comma(t.Compared))
	if sorted := slices.Sorted(slices.Values(t.Recoveries)); len(sorted) > 0 {
		line("From a round's end until Redis was right", fmt.Sprintf("%.1f s at the median, %.1f s at most", sorted[len(sorted)/2].Seconds(), sorted[len(sorted)-1].Seconds()))
	}
	for n, span := range []string{"first third to the second", "second third to the last"} {
		var growths []footprint
		for _, trend := range t.Trends {
			growths = append(growths, trend.Thirds[n+1].minus(trend.Thirds[n]))
		}
		if len(growths) > 0 {
			median, most := quantile(growths, 0.5), quantile(growths, 1)
			line("Growth of a process, from a part's "+span, fmt.Sprintf("%+.0f goroutines and %+.1f MB at the median, %+.0f and %+.1f MB at most",
				median.Goroutines, median.Heap/1e6, most.Goroutines, most.Heap/1e6))
		}
	}
	return b.String() + "\n" + t.sweepTable()
}

func (t *totals) sweepTable() string {
	counts := map[sweepKind]int{}
	for reason, n := range t.Sweeps {
		counts[kindOfSweep(reason)] += n
	}
	table := "| Cause | Sweeps of a rule | Why nothing less would do |\n|---|--:|---|\n"
	for _, kind := range slices.SortedFunc(maps.Keys(counts), func(a, b sweepKind) int { return counts[b] - counts[a] }) {
		table += fmt.Sprintf("| %s | %s | %s |\n", kind.cause, humanize.Comma(int64(counts[kind])), kind.why)
	}
	return table
}
