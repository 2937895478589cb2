package state

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

func TestAWorkerWithOtherRulesDoesNotHideThoseOfOneThatRuns(t *testing.T) {
	now := time.UnixMilli(100_000)
	listed := map[string]int64{"own": 99_000, "other's": 99_000, "dropped": now.Add(-Lapse).UnixMilli()}
	rules, leftOut := stampRules(map[string]int64{"own": 0}, Deployment{Rules: listed}, now)
	assert.Equal(t, map[string]int64{"own": 100_000, "other's": 99_000}, rules)
	assert.Equal(t, map[string]int64{"other's": 100_000}, leftOut)
}

func TestARuleIsRememberedAsLeftOutAfterItsOwnWorkerIsAnnouncedAgain(t *testing.T) {
	for name, last := range map[string]Deployment{
		"by a worker that said so":        {Rules: map[string]int64{"own": 99_000}, LeftOut: map[string]int64{"own": 98_000}},
		"by a release that did not":       {Rules: map[string]int64{"own": 97_000, "other's": 98_000}},
		"for so long that it is unlisted": {Rules: map[string]int64{"other's": 98_000}},
	} {
		_, leftOut := stampRules(map[string]int64{"own": 0}, last, time.UnixMilli(100_000))
		assert.EqualValues(t, 98_000, leftOut["own"], name)
	}
}

func TestAResumedMarkAsksForACatchUpOnlyIfAWorkerHasRunWithoutTheRule(t *testing.T) {
	f := flowing(t)
	announce := func(rule string) {
		own := Deployment{Name: "shop", MySQL: schema.Identity{Address: "db:3306"}, Rules: map[string]int64{rule: 0}}
		f.check(f.store.Announce(t.Context(), func([]Deployment) Announcement { return Announcement{Own: &own} }))
	}
	asks := func(since, until time.Time, resumed bool) bool {
		m := Mark{Mark: cdc.Mark{Since: since, Time: since, Partitions: 2}, Covered: true, Resumed: resumed}
		assert.True(t, m.Absorb(Mark{Mark: cdc.Mark{Since: since, Time: until, Partitions: 2}, Covered: true}))
		f.check(f.store.Record(t.Context(), []Report{{Rule: f.rule, Marks: []Mark{m}}})[0])
		return f.status().Jobs[Catchup].Asked
	}
	announce("item")
	assert.False(t, asks(at(10), at(11), true), "every worker has had the rule")
	announce("other")
	announce("item")
	assert.False(t, asks(at(11), at(12), false), "the partition has stayed")
	later := time.Now().Add(time.Hour)
	assert.True(t, asks(at(12), later, true))
	assert.Equal(t, at(12), f.answer(Catchup).From)
	assert.False(t, asks(later, later, true), "that worker was gone before the last mark")
}

func TestAMarkThatDidNotCoverTheRuleLeadsToACatchUpThoughTheTimesStandStill(t *testing.T) {
	f := flowing(t)
	f.check(record(f.rule, 0, 2, 10, 10, false))
	f.mark(f.rule, 0, 10, 10)
	assert.Equal(t, at(10), f.answer(Catchup).From)
}
