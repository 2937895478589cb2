package state

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc"
)

var stopped = []cdc.Doubt{{Missing: cdc.Applied, Problem: "it is stopped", Fix: "start it"}}

func (f *fixture) doubt(r *Rule, second int64) {
	for partition := range 2 {
		m := Mark{Mark: cdc.Mark{Since: at(second), Time: at(second), Partitions: 2, Doubts: stopped}, Partition: Partition{Number: partition}, Covered: true}
		f.check(f.store.Record(f.Context(), []Report{{Rule: r, Marks: []Mark{m}}})[0])
	}
}

func TestDoubtsLastUntilALaterMark(t *testing.T) {
	f := flowing(t)
	f.doubt(f.rule, 10)
	assert.Equal(t, stopped, f.status().Doubts())
	f.watermarkIs(10)
	stored := f.rdb.HGet(t.Context(), "rebuilder:shop:rule:item", "doubts").Val()

	f.markBoth(f.rule, 10, 20)
	assert.Empty(t, f.status().Doubts())
	f.check(f.rdb.HSet(t.Context(), "rebuilder:shop:rule:item", "doubts", stored).Err())
	assert.Empty(t, f.status().Doubts(), "an earlier release leaves the field in place")
}

func TestANewRuleHasNoWatermarkWhileThereAreDoubts(t *testing.T) {
	f := flowing(t)
	f.rule = f.store.Rule("other", version("v1", "i1"))
	f.check(f.rule.Register(t.Context(), true, at(30), ""))
	f.doubt(f.rule, 10)
	assert.Equal(t, stopped, f.status().Doubts())
	assert.Zero(t, f.status().Stream)

	f.markBoth(f.rule, 10, 40)
	f.answer(Refill)
	f.watermarkIs(40)
}
