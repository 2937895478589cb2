//go:build !byaddress

package chaos_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/bloomsync"
	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// verdict is what one comparison of all of Redis with MySQL found.
type verdict struct {
	// wrong breaks the promise. lacking may still come right: a slow load, a recheck or a filter's build.
	wrong, lacking []string
	right          int
}

// awaitNone waits until a list of complaints is empty, and shows it if it never is.
func awaitNone(t *testing.T, what string, complaints func() []string) {
	t.Helper()
	var last []string
	defer func() {
		if len(last) > 0 {
			t.Logf("%d complaints, such as:\n%s", len(last), strings.Join(last[:min(len(last), 15)], "\n"))
		}
	}()
	testenv.Eventually(t, what, func() bool {
		if last = complaints(); len(last) > 0 {
			time.Sleep(200 * time.Millisecond) // Asking is costly.
		}
		return len(last) == 0
	})
}

// compare needs the application to be on hold. It returns how many keys are right, and when none was wrong any more.
// Unless writes were lost, the first look after the watermark has passed must find none wrong.
func (w *world) compare(lost func() bool) (right int, since time.Time) {
	w.CatchUp(w.t)
	awaitNone(w.t, "Redis to equal MySQL", func() []string {
		began, v := time.Now(), w.verdict()
		if len(v.wrong) > 0 {
			require.True(w.t, lost(), "the watermark has passed, and yet:\n%s", strings.Join(v.wrong, "\n"))
			since = time.Time{}
		} else if since.IsZero() {
			since = began
		}
		right = v.right
		return append(v.wrong, v.lacking...)
	})
	return right, since
}

func (w *world) verdict() (v verdict) {
	w.shop.gather(w.t)
	for _, truth := range append(promisedTruths(), w.shop.truths()...) {
		truth.Complete = truth.Complete && !w.evicted
		d := w.Differences(w.t, truth)
		v.wrong, v.lacking, v.right = append(v.wrong, d.Stale...), append(v.lacking, d.Missing...), v.right+d.Right
	}
	plain := w.Differences(w.t, plainTruth())
	denied, unanswered := askFilter(w.t, w.Rig, "leased", leasedRows)
	v.wrong = slices.Concat(v.wrong, denied, w.wronglyNotFound())
	v.lacking, v.right = slices.Concat(v.lacking, plain.Stale, unanswered), v.right+plain.Right
	return v
}

// askFilter asks a rule's filter for every key that has a row, and for some that never had one.
func askFilter(t *testing.T, r *rig.Rig, rule, rows string) (denied, unanswered []string) {
	var keys []string
	for _, row := range r.Rows(t, rows) {
		keys = append(keys, row[0])
	}
	existing := len(keys)
	for i := range 20 {
		keys = append(keys, fmt.Sprint(rule, ":", -100-i))
	}
	answers, err := bloomsync.New(bloomsync.Options{Redis: r.Redis, Name: r.Name, Rule: rule}).Check(t.Context(), keys...)
	require.NoError(t, err)
	for i, answer := range answers[:existing] {
		if answer == bloomsync.Absent {
			denied = append(denied, "the filter denies "+keys[i])
		}
	}
	if slices.Contains(answers, bloomsync.Unknown) || !slices.Contains(answers[existing:], bloomsync.Absent) {
		unanswered = []string{"the filter does not answer"}
	}
	return denied, unanswered
}

// notFound is what a lock holds in place of a token when its key has no row.
const notFound = "1n"

// locks returns what the lock of each key holds.
func (w *world) locks() map[string]string {
	names, locks := w.Keys(w.t, "mutex:key:*"), map[string]string{}
	for i, value := range w.Values(w.t, names...) {
		if _, key, _ := strings.Cut(names[i], "}:"); value != rig.Missing {
			locks[key] = value
		}
	}
	return locks
}

func (w *world) wronglyNotFound() (wrong []string) {
	locks := w.locks()
	for _, kind := range w.app.kinds {
		for _, row := range w.Rows(w.t, kind.rows) {
			if locks[row[0]] == notFound {
				wrong = append(wrong, row[0]+" has a row, and is cached as not found")
			}
		}
	}
	return wrong
}

// awaitNoLeftovers waits for every lock and set-aside key to go. What a crash or a failover has left takes up to 100 s.
func (w *world) awaitNoLeftovers() {
	awaitNone(w.t, "locks and set-aside keys to go", func() []string {
		left := w.Keys(w.t, "rebuilder:*:aside:*")
		for key, holder := range w.locks() {
			if holder != notFound {
				left = append(left, "the lock of "+key)
			}
		}
		return left
	})
}

// gcPercent has the members collect garbage often, so that what was live at the last run is recent.
const gcPercent = 20

// footprint is what a process holds on to.
type footprint struct {
	goroutines float64
	// heap is what was live at the collector's last run, with the binary's untouched headroom.
	heap float64
}

func (f footprint) String() string {
	return fmt.Sprintf("%.0f goroutines and %.1f MB of live heap", f.goroutines, f.heap/1e6)
}

func (w *world) footprint(m *member) footprint {
	return footprint{m.Metric(w.t, "go_goroutines"), m.Metric(w.t, "go_memstats_next_gc_bytes") * 100 / (100 + gcPercent)}
}

// checkGrowth compares the veterans with how they began. The slack covers a standby that has
// become the reader, a share of the added partitions, and pools of connections that have filled.
func (w *world) checkGrowth(before map[*member]footprint) {
	var added float64
	for _, s := range w.mysqls {
		added += float64(s.partitions - firstPartitions)
	}
	for m, was := range before {
		var now footprint
		awaitNone(w.t, "goroutines to end and memory to be freed", func() []string {
			if now = w.footprint(m); now.goroutines > was.goroutines+20+3*added || now.heap > was.heap+16e6 {
				return []string{fmt.Sprintf("the %s began with %v, and has %v", m.role, was, now)}
			}
			return nil
		})
		w.t.Logf("the %s that ran throughout began with %v, and ends with %v", m.role, was, now)
	}
}
