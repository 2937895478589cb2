package state

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc"
)

func TestWhatASweepAnswers(t *testing.T) {
	at := func(server, file string, offset uint64, second int64) cdc.Origin {
		return cdc.Origin{Server: server, File: file, Offset: offset, Time: time.Unix(1e9+second, 1000)}
	}
	statement, gap := at("a", "binlog.000002", 500, 10), at("a", "", 0, 10)
	for name, c := range map[string]struct {
		swept, change cdc.Origin
		covered       bool
	}{
		"its own statement":                  {statement, statement, true},
		"an earlier file":                    {statement, at("a", "binlog.000001", 900, 5), true},
		"its own gap":                        {gap, gap, true},
		"an earlier gap":                     {statement, at("a", "", 0, 5), true},
		"a later gap":                        {gap, at("a", "", 0, 11), false},
		"a slow statement that began before": {statement, at("a", "binlog.000002", 501, 5), false},
		"the same after a gap":               {gap, at("a", "binlog.000002", 501, 5), false},
		"a binlog that has begun again":      {statement, at("a", "binlog.000001", 4, 11), false},
		"a time from the future":             {at("a", "binlog.000002", 500, 3600), at("a", "binlog.000001", 4, 11), false},
		"another server":                     {statement, at("b", "binlog.000001", 4, 5), false},
		"a change with no origin":            {statement, cdc.Origin{}, false},
		"a sweep with none":                  {cdc.Origin{}, cdc.Origin{}, false},
	} {
		s := decodeStatus(fields{"v": "1"}, statement.Time)
		s.submit(Request{Kind: Sweep, After: c.swept})
		job := s.begin(Sweep, "token")
		assert.False(t, s.Swept().Covers(c.change), "%s, before the sweep is done", name)
		s.finish(job)
		assert.Equal(t, c.covered, decodeStatus(s.encode(), time.Time{}).Swept().Covers(c.change), name)
	}

	s := decodeStatus(fields{"v": "1"}, statement.Time)
	s.submit(Request{Kind: Cleanup, After: statement})
	s.submit(Request{Kind: Sweep, After: statement, UnlessOlder: statement.Time})
	assert.False(t, s.Swept().Covers(statement), "neither a cleanup nor a request that is dropped is a sweep")
	s.submit(Request{Kind: Sweep, After: statement})
	s.submit(Request{Kind: Sweep, After: at("a", "binlog.000002", 4, 9)})
	s.submit(Request{Kind: Sweep})
	s.finish(s.begin(Sweep, "token"))
	assert.True(t, s.Swept().Covers(statement), "a partition that is behind, or an operator, does not take it back")

	s.submit(Request{Kind: Sweep, After: at("a", "", 0, 20)})
	s.submit(Request{Kind: Sweep, After: statement})
	s.finish(s.begin(Sweep, "token"))
	assert.False(t, s.Swept().Covers(at("a", "binlog.000001", 4, 5)), "a late recheck does not bring back a place from before a gap")
}
