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
	// missing are always keys.
	missing []string
	right   int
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
func (r *run) compare(lost func() bool) (right int, since time.Time) {
	r.shop.record().check(r.t)
	r.CatchUp(r.t)
	awaitNone(r.t, "Redis to equal MySQL", func() []string {
		began, v := time.Now(), r.verdict()
		if len(v.wrong) > 0 {
			require.True(r.t, lost(), "the watermark has passed, and yet:\n%s", strings.Join(v.wrong, "\n"))
			since = time.Time{}
		} else if since.IsZero() {
			since = began
		}
		lacking := slices.Concat(v.lacking, r.notEvicted(v.missing))
		if right = v.right; len(v.wrong) == 0 && len(lacking) > 0 {
			time.Sleep(500 * time.Millisecond) // This is not timed, and asking takes the processor from the work that it waits for.
		}
		return append(v.wrong, lacking...)
	})
	r.evicted = false
	return right, since
}

// notEvicted returns the always keys that must come back. One that Redis has evicted need not, until it has been seen again.
func (r *run) notEvicted(missing []string) (others []string) {
	evicted := map[string]bool{}
	for _, key := range missing {
		if evicted[key] = r.evicted || r.evictedKeys[key]; !evicted[key] {
			others = append(others, key)
		}
	}
	r.evictedKeys = evicted
	return others
}

func (w *world) verdict() (v verdict) {
	w.shop.gather(w.t)
	for _, truth := range append(promisedTruths(), w.shop.truths()...) {
		d := w.Differences(w.t, truth)
		v.wrong, v.missing, v.right = append(v.wrong, d.Stale...), append(v.missing, d.Missing...), v.right+d.Right
	}
	plain := w.Differences(w.t, plainTruth())
	denied, unanswered := askFilter(w.t, w.Rig, "leased", leasedRows)
	v.wrong = slices.Concat(v.wrong, denied, w.wronglyNotFound())
	v.lacking, v.right = slices.Concat(plain.Stale, unanswered), v.right+plain.Right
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
