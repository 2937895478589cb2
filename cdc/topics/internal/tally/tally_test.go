package tally_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/tally"
)

func fromMaxwell(t *testing.T, fields string) *envelope.Message {
	m, err := (&envelope.Decoder{Format: envelope.Maxwell}).Decode([]byte(`{"database":"shop","table":"items",` + fields + `}`))
	require.NoError(t, err)
	return m
}

func TestTheLatestMessageDecidesWhateverTheOrder(t *testing.T) {
	c := tally.New(envelope.Maxwell)
	c.Add(fromMaxwell(t, `"type":"update","ts":20,"gtid":"a:2","data":{"id":1},"old":{"name":"x"}`))
	c.Add(fromMaxwell(t, `"type":"insert","ts":10,"gtid":"a:1","data":{"id":1,"name":null}`))
	c.Add(fromMaxwell(t, `"type":"bootstrap-insert","ts":30,"data":{"id":1}`))
	assert.Equal(t, "a:2", string(c.Newest.GTID))
	assert.True(t, c.HidesNulls)

	c.Add(fromMaxwell(t, `"type":"insert","ts":40,"data":{"id":2,"name":null}`))
	assert.True(t, c.ShowsNulls)
	assert.False(t, c.HidesNulls)
}

func TestTheCauseOfAnUnknownValue(t *testing.T) {
	known, unknown := []cdc.Value{{Kind: cdc.Number, Data: "1"}}, []cdc.Value{{}}
	for _, c := range []struct {
		fields        string
		before, after []cdc.Value
		want          tally.Cause
	}{
		{`"type":"insert","data":{"id":1}`, nil, unknown, tally.Absent},
		{`"type":"delete","data":{"brandId":1}`, unknown, nil, tally.Renamed},
		{`"type":"update","data":{"brand_id":1}`, unknown, known, tally.NoOldValue},
		{`"type":"update","data":{"brand_id":1},"old":{"brand_id":"?"}`, unknown, known, tally.Unsure},
		{`"type":"delete","data":{"brand_id":"?"}`, unknown, nil, tally.Unsure},
	} {
		counted, changes := tally.New(envelope.Maxwell), []cdc.Change{{Columns: []string{"brand_id"}, Before: c.before, After: c.after}}
		counted.AddChanges(fromMaxwell(t, c.fields), changes, []string{"name"})
		assert.Empty(t, counted.Flaws, "no rule needs it")
		counted.AddChanges(fromMaxwell(t, c.fields), changes, []string{"Brand_ID"})
		assert.Equal(t, map[tally.Flaw]time.Time{{Cause: c.want, Column: "brand_id"}: {}}, counted.Flaws, c.fields)
	}
}

func TestTypesThatAProducerCannotWrite(t *testing.T) {
	for format, want := range map[envelope.Format][]string{envelope.Debezium: nil, envelope.Canal: {"made"}, envelope.Maxwell: {"opens", "wide"}} {
		c := tally.New(format)
		c.AddColumn(cdc.Table{}, "made", "timestamp", 0)
		c.AddColumn(cdc.Table{}, "opens", "time", 0)
		c.AddColumn(cdc.Table{}, "narrow", "bit", 32)
		c.AddColumn(cdc.Table{}, "wide", "bit", 33)
		var got []string
		for flaw := range c.Flaws {
			got = append(got, flaw.Column)
		}
		assert.ElementsMatch(t, want, got, format)
	}
}

func TestOnePauseDoesNotChangeTheRhythm(t *testing.T) {
	var beats []time.Time
	for _, second := range []int64{62, 1, 2, 2, 2, 2, 2, 60, 61} {
		beats = append(beats, time.Unix(second, 0))
	}
	last, period := tally.Rhythm(beats)
	assert.Equal(t, time.Unix(62, 0), last)
	assert.Equal(t, time.Second, period)
}
