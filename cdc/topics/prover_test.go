package topics

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/broker"
)

func ms(n int64) time.Time { return millis(1_800_000_000_000 + n) }

func TestAHeartbeatSettlesASecondAfterItArrivedHoweverManyFollow(t *testing.T) {
	var p prover
	for now := range int64(5000) {
		p.hear(ms(now-60_000), ms(now))
		if settled := p.settled(ms(now)); !settled.IsZero() {
			assert.WithinRange(t, settled, ms(now-61_100), ms(now-61_000))
		}
		assert.LessOrEqual(t, len(p.heartbeats), 11)
	}
	assert.Equal(t, ms(4999-60_000), p.settled(ms(5999)))
}

func TestASampleCountsOnceItsEndsAreReadAndNoHeartbeatIsThinnedAway(t *testing.T) {
	var p prover
	place := broker.Place{Topic: "items"}
	upTo := func(read int64) func(map[broker.Place]int64) bool {
		return func(ends map[broker.Place]int64) bool { return ends[place] <= read }
	}
	for n := range int64(1000) {
		s := sample{proof{now: ms(n)}, map[broker.Place]int64{place: 10 + n}}
		if n == 0 {
			s.heartbeat = ms(-5)
		}
		p.add(s)
	}
	assert.LessOrEqual(t, len(p.samples), maxWaiting)
	_, ok := p.passed(upTo(9))
	assert.False(t, ok)
	best, _ := p.passed(upTo(1008))
	assert.Equal(t, proof{ms(998), ms(-5)}, best)
	best, _ = p.passed(upTo(1009))
	assert.Equal(t, proof{now: ms(999)}, best)
}

func TestDebeziumsOwnTopicsAreImplied(t *testing.T) {
	for entry, want := range map[string][]string{
		"db1.shop.users":    {"db1", "db1.ops.beat"},
		"eu.db1.shop.users": {"eu.db1", "eu.db1.ops.beat"},
		"db1.*":             {"db1", "db1.ops.beat"},
		"users":             nil,
	} {
		o := Options{Format: Debezium, Topics: []string{entry}, Heartbeat: cdc.Table{Database: "ops", Name: "beat"}}
		assert.Equal(t, want, o.choice().implied, entry)
		o.Format = Maxwell
		assert.Empty(t, o.choice().implied)
	}
}
