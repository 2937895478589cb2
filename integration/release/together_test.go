//go:build release

package release_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// traffic writes to items, and watches the rules' hashes meanwhile.
type traffic struct {
	r *rig.Rig
	// changed is the last row that has had its last change.
	changed int
	// reached has the latest time seen in each field that may only go forward.
	reached map[string]int64
}

// write inserts a row, and changes or deletes an earlier one for the last time. So a lost change is not made good by a later one.
func (w *traffic) write(ctx context.Context, _ int, random *rand.Rand) error {
	w.changed++
	last := "UPDATE items SET v = v + 1 WHERE id = %d"
	if random.IntN(4) > 0 {
		last = "DELETE FROM items WHERE id = %d"
	}
	planting := w.r.Redis.Set(ctx, fmt.Sprint("item:", w.changed), rig.Planted, 0).Err()
	_, err := w.r.MySQL.DB.ExecContext(ctx, insertItem(w.changed+seededItems)+fmt.Sprintf(last, w.changed))
	return errors.Join(planting, err)
}

// watch fails if a mark or the watermark goes back, as it would if one worker wrote over another's update.
func (w *traffic) watch(ctx context.Context, _ int, _ *rand.Rand) error {
	fields, err := w.r.Redis.HGetAll(ctx, "rebuilder:"+w.r.Name+":rule:copy").Result()
	if err != nil {
		return err
	}
	for name := range fields {
		if name == "watermark" || name == "stream" || strings.HasPrefix(name, "mark:") {
			w.reached[name] += 0
		}
	}
	for name, reached := range w.reached {
		millis, _, _ := strings.Cut(fields[name], " ")
		if w.reached[name], _ = strconv.ParseInt(millis, 10, 64); w.reached[name] < reached {
			return fmt.Errorf("%s went back from %d to %q", name, reached, fields[name])
		}
	}
	return nil
}

// during does something under writes, and then checks that no key is stale.
func (w *traffic) during(t *testing.T, event func()) {
	t.Helper()
	writer := rig.StartLoad(t, 1, 20*time.Millisecond, w.write)
	watcher := rig.StartLoad(t, 1, 2*time.Millisecond, w.watch)
	writer.Advance(t, 10)
	event()
	writer.Advance(t, 40)
	writer.Stop()
	w.r.CatchUp(t)
	watcher.Stop()
	assert.Empty(t, w.r.Keys(t, "item:*"))
	compareItems(t, w.r)
}

// awaitWork waits until each process has applied some more changes.
func awaitWork(t *testing.T, processes ...*rig.Process) {
	t.Helper()
	for _, p := range processes {
		const applied = "rebuilder_changes_applied_total"
		from := p.Metric(t, applied)
		testenv.Eventually(t, "a process to apply changes", func() bool { return p.Metric(t, applied) >= from+20 })
	}
}

// Without Kafka, one version applies the changes while the other stands by and shares the background jobs.
// With it, both apply changes, to the same keys, and each in turn reads the other's messages.
func TestBothVersionsRunTogetherUnderWrites(t *testing.T) {
	rig.BothWays(t, func(t *testing.T, kafka bool) {
		r := rig.New(t, rig.Options{Schema: itemSchema + "CREATE TABLE drafts (id INT PRIMARY KEY);", Kafka: kafka, Rules: itemRules + `
- {name: draft, table: drafts, key: "draft:{id}", recheck: 0s}`})
		released, current := binaries(t)
		start := func(program string) *rig.Process {
			r.Program = program
			return r.Start(t)
		}
		working := func(reading, standingBy *rig.Process) {
			reading.AwaitMetric(t, 1, "rebuilder_reader_reading")
			standingBy.AwaitMetric(t, 1, "rebuilder_reader_standby")
			if awaitWork(t, reading); kafka {
				awaitWork(t, standingBy)
			}
			// The statement comes down every partition, so both versions may ask for its sweep, and either may run it.
			r.Plant(t, "draft:1")
			r.MySQL.Exec(t, "TRUNCATE drafts")
			r.CatchUp(t, "draft")
			r.Gone(t, "draft:1")
		}

		old := start(released)
		r.Settle(t)
		generation, before := awaitFilter(t, r, "copy"), history(t, r)
		writes := &traffic{r: r, reached: map[string]int64{}}

		var upgraded *rig.Process
		writes.during(t, func() {
			upgraded = start(current)
			working(old, upgraded)
		})
		writes.during(t, func() {
			old.Stop(t)
			upgraded.AwaitMetric(t, 1, "rebuilder_reader_reading")
			old = start(released)
			working(upgraded, old)
		})
		checkFilter(t, r)
		// The upgrade is rolled back.
		writes.during(t, func() {
			upgraded.Stop(t)
			awaitWork(t, old)
		})

		r.Settle(t)
		after := history(t, r)
		delete(before, "draft")
		delete(after, "draft")
		assert.Equal(t, before, after, "a rule was registered anew, swept, replayed or filled")
		assert.Equal(t, generation, awaitFilter(t, r, "copy"), "the filter was built again")
		checkFilter(t, r)
	})
}
