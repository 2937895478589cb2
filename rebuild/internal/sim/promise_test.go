package sim

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// promise checks that once a rule's watermark has passed a commit, Redis never again shows anything older for its keys.
type promise struct {
	// passed is the furthest that each rule's watermark has come.
	passed map[string]time.Time
	// suspended says that Redis has gone back in time, and no worker has dealt with that yet.
	suspended bool
}

func (p *promise) suspend() {
	p.suspended = true
	clear(p.passed)
}

func (w *world) field(rule *plan.Rule, name string) string {
	return w.redis.HGet(keyspace.RuleState(deployment, rule.Name), name)
}

func (w *world) watermark(rule *plan.Rule) time.Time {
	if ms, err := strconv.ParseInt(w.field(rule, keyspace.WatermarkField), 10, 64); err == nil {
		return time.UnixMilli(ms)
	}
	return time.Time{}
}

func (w *world) checkPromise() error {
	p := &w.promise
	p.suspended = p.suspended && w.redis.HGet(keyspace.Prefix(deployment)+"canary", "history") != fmt.Sprintf("%x", w.redis.replID)
	for _, rule := range w.plan.Rules {
		if watermark := w.watermark(rule); !p.suspended && watermark.After(p.passed[rule.Name]) {
			p.passed[rule.Name] = watermark
		}
		for _, cell := range w.cells[rule.Index] {
			if err := w.checkCell(cell); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *world) checkCell(c cell) error {
	where := "Redis"
	isStale := func(shown string, cached bool) bool {
		return cached && !w.promise.suspended && !w.mayShow(c, shown, w.promise.passed[c.rule.Name])
	}
	shown, cached := w.shown(c)
	if c.rule.Notify != "" && !isStale(shown, cached) {
		where = "the subscriber"
		shown, cached = w.copies.read(w, c)
	}
	if isStale(shown, cached) {
		return fmt.Errorf("in %s, %s shows version %q of row %d, though the watermark has passed a later commit", where, c.key, shown, c.id)
	}
	return nil
}

// cell is where a rule shows one row: a key, or a field of a shelf's hash.
type cell struct {
	rule      *plan.Rule
	key       string
	id, shelf int
}

func cellsOf(rule *plan.Rule) (cells []cell) {
	for id := 1; id <= rows; id++ {
		if !rule.IsGroup() {
			cells = append(cells, cell{rule, keyOf(rule, id), id, 0})
			continue
		}
		for shelf := 1; shelf <= shelves; shelf++ {
			cells = append(cells, cell{rule, keyOf(rule, shelf), id, shelf})
		}
	}
	return cells
}

// of returns what the cell should show of a row, which is "" if nothing.
func (c cell) of(r row) string {
	if r.shelf == 0 || c.shelf != 0 && c.shelf != r.shelf {
		return ""
	}
	return strconv.Itoa(r.version)
}

func (w *world) shown(c cell) (version string, cached bool) {
	if c.shelf != 0 {
		return w.redis.HGet(c.key, strconv.Itoa(c.id)), w.redis.Exists(c.key)
	}
	if version, err := w.redis.Get(c.key); err == nil {
		return version, true
	}
	holder, _ := w.redis.Get(lease.Lock(c.key))
	return "", holder == lease.NotFound
}

// mayShow reports whether a version is that of the last commit that the watermark has passed, or of a later one.
func (w *world) mayShow(c cell, shown string, watermark time.Time) bool {
	for _, r := range slices.Backward(w.table.history[c.id]) {
		if c.of(r) == shown {
			return true
		}
		if r.by != nil && hasPassed(watermark, r.by, c.rule) {
			break
		}
	}
	return false
}

// hasPassed goes by the commit's time. Where readers take no lease, all that is promised is the repair by the recheck.
func hasPassed(watermark time.Time, c *commit, rule *plan.Rule) bool {
	if isPlain(rule) {
		acked := c.ackedAt.Load()
		return acked != nil && watermark.After(*acked)
	}
	return watermark.After(c.change.Origin.Time)
}

// unsettled says what is still to be done before Redis has caught up with a time, or returns "".
func (w *world) unsettled(since time.Time) string {
	if w.promise.suspended {
		return "no worker has noticed the failover"
	}
	for _, rule := range w.plan.Rules {
		watermark := w.watermark(rule)
		if !watermark.After(since) {
			return "the watermark of " + rule.Name + " is behind"
		}
		for _, cell := range w.cells[rule.Index] {
			r := w.table.latest(cell.id)
			if r.by != nil && !hasPassed(watermark, r.by, rule) {
				return "a change to " + cell.key + " has not had its recheck"
			}
			if shown, _ := w.shown(cell); rule.Rebuild == plan.Always && !w.evicted[cell.key] && shown != cell.of(r) {
				return cell.key + " is not loaded"
			}
		}
	}
	return ""
}
