package state

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/scope"
)

// on registers a version of the rule that has the same values, on some servers.
func (f *fixture) on(identity string, servers ...string) *Rule {
	v := version("v1", identity)
	v.Servers = servers
	f.rule = f.store.Rule("item", v)
	f.check(f.rule.Register(f.Context(), true, at(1), ""))
	return f.rule
}

func (f *fixture) markOn(r *Rule, server string, since, until int64) {
	m := Mark{Mark: cdc.Mark{Since: at(since), Time: at(until), Partitions: 1}, Partition: Partition{Server: server}, Covered: true}
	f.check(f.store.Record(f.Context(), []Report{{Rule: r, Marks: []Mark{m}}})[0])
}

// withWest returns a rule whose original server has reached second 20, and whose new one has reached 15.
func withWest(t *testing.T) *fixture {
	f := flowing(t)
	f.on("i2", "", "west")
	f.markBoth(f.rule, 10, 20)
	f.answer(Refill)
	f.answer(Join)
	f.watermarkIs(0)
	f.markOn(f.rule, "west", 15, 15)
	f.answer(Refill)
	f.watermarkIs(0)
	f.answer(Join)
	return f
}

func TestTheWatermarkIsThatOfTheServerFurthestBehind(t *testing.T) {
	f := withWest(t)
	f.watermarkIs(15)
	f.markOn(f.rule, "west", 15, 30)
	f.watermarkIs(20)
	assert.Equal(t, at(30), f.status().StreamOf("west"))
	assert.False(t, f.status().Jobs[Sweep].Pending())
}

func TestAWorkerThatStillHasAServerWhichLeftCausesAnotherSweep(t *testing.T) {
	f := withWest(t)
	old := f.rule
	f.on("i3", "")
	f.markBoth(f.rule, 20, 30)
	assert.Equal(t, serverLeft, f.answer(Sweep).Reason)
	f.answer(Refill)
	f.watermarkIs(30)

	f.markOn(old, "west", 15, 16)
	f.watermarkIs(0)
	assert.Equal(t, serverLeft, f.answer(Sweep).Reason)
	f.watermarkIs(30)
}

func TestAServerStaysNewUntilItsRowsHaveBeenLookedAt(t *testing.T) {
	f := flowing(t)
	f.on("i2", "", "west")
	f.on("i3", "", "north", "west")
	assert.ElementsMatch(t, []string{"north", "west"}, f.status().Joined())

	f = &fixture{T: t, rdb: f.rdb, store: New(f.rdb, "other")}
	f.on("i1", "east")
	f.on("i2", "east", "west")
	f.markOn(f.rule, "west", 15, 15)
	f.answer(Join)
	f.on("i3", "east", "north", "west")
	require.Equal(t, []string{"north"}, f.status().Joined())
}

func TestServersThatWereStoredWithAnotherVersionDoNotCount(t *testing.T) {
	stored := servers{IDs: []string{"", "west"}}.encode("i2")
	assert.Equal(t, []string{"", "west"}, decodeServers(stored, "i2").IDs)
	assert.Equal(t, []string{""}, decodeServers(stored, "i1").IDs, "a release that knows no list has registered since")
	assert.Empty(t, servers{IDs: []string{""}}.encode("i1"))
}

func TestANewRuleIsBackfilledOnceForAllItsServers(t *testing.T) {
	f := flowing(t)
	f.store = New(f.rdb, "other")
	f.markOn(f.on("i1", "east", "west"), "east", 10, 10)
	assert.False(t, f.status().Jobs[Refill].Pending())
	f.markOn(f.rule, "west", 15, 15)
	f.answer(Refill)
	f.watermarkIs(10)
}

func TestSweepsOfTenantsBarelyDelayEachOther(t *testing.T) {
	f := flowing(t)
	for i := range 8 {
		f.check(f.rule.Ask(t.Context(), Request{Kind: Sweep, Reason: "truncated", Scope: scope.Tenant(map[string]string{"tenant": fmt.Sprint(i)})}))
		f.answer(Sweep)
	}
	assert.LessOrEqual(t, f.status().Jobs[Sweep].Pause, time.Second)
}
