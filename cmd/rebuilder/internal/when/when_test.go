package when

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
)

func noon() time.Time { return time.Date(2030, 1, 31, 12, 0, 0, 0, time.FixedZone("", 3600)) }

func TestTimesAreReadInEveryForm(t *testing.T) {
	for text, ago := range map[string]time.Duration{
		"2h": 2 * time.Hour, "1d12h": 36 * time.Hour, "90s ago": 90 * time.Second, "0": 0,
		"2030-01-31T10:00:00Z": time.Hour, "2030-01-31 10:00:00.5Z": time.Hour - time.Second/2, "2030-01-31T12:00+02:00": time.Hour,
		"2030-01-31 11:59:30": 30 * time.Second, "2030-01-31T11:30": 30 * time.Minute, " 2030-01-31 ": 12 * time.Hour,
		"2030-01-31 11:59:59.75": time.Second / 4,
	} {
		for _, source := range []Source{Binlog, Kafka} {
			r, err := Parse(text, "now", source, noon())
			require.NoError(t, err, text)
			assert.Equal(t, ago, noon().Sub(r.From.Time), text)
			assert.Zero(t, r.To)
		}
	}
}

func TestPositionsAreTheSources(t *testing.T) {
	r, err := Parse("earliest", "my.bin.000042:157", Binlog, noon())
	require.NoError(t, err)
	assert.Equal(t, Range{To: cdc.Point{Position: "my.bin.000042:157"}}, r)

	r, err = Parse("0:1200,1:985", "now", Kafka, noon())
	require.NoError(t, err)
	assert.Equal(t, Range{From: cdc.Point{Position: "0:1200,1:985"}}, r)
}

func TestMistakesNameTheFlagAndTheFix(t *testing.T) {
	for _, c := range []struct {
		from, to string
		source   Source
		want     string
	}{
		{"yesterday", "now", Binlog, `--from "yesterday" is not a time`},
		{"", "now", Kafka, "such as 0:1200,1:985, or earliest"},
		{"1h", "earliest", Binlog, `--to "earliest" is not`},
		{"300", "now", Binlog, "a duration ago such as 2h"},
		{"-2h", "now", Binlog, "a duration ago such as 2h"},
		{"2030-02-31", "now", Binlog, "is not a time"},
		{"0:1200", "now", Binlog, "such as binlog.000042:157"},
		{"binlog.000042:157", "now", Kafka, "a replay reads Kafka"},
		{"2030-02-01", "now", Binlog, "in the future"},
		{"1h", "2h", Kafka, "swap --from and --to"},
		{"1h", "0001-01-01T00:00:00Z", Binlog, "before 1970"},
	} {
		_, err := Parse(c.from, c.to, c.source, noon())
		assert.ErrorContains(t, err, c.want)
	}
}

func TestTheOdometerExtendsEachPartitionToTheEnd(t *testing.T) {
	odometer, passed := NewOdometer(Range{To: cdc.Point{Time: noon().Add(-time.Hour)}}, noon()), 0
	sink := odometer.Wrap(cdc.SinkFunc(func(context.Context, cdc.Batch) error { passed++; return nil }))
	deliver := func(partition int, hoursAgo ...int) {
		batch := cdc.Batch{Partition: partition}
		for _, hours := range hoursAgo {
			batch.Changes = append(batch.Changes, cdc.Change{Origin: cdc.Origin{Time: noon().Add(-time.Duration(hours) * time.Hour)}})
		}
		require.NoError(t, sink.Apply(t.Context(), batch))
	}
	deliver(0)
	deliver(0, 11)
	assert.Zero(t, odometer.Total())
	deliver(0, 10)
	assert.EqualValues(t, 20, odometer.Total())
	deliver(1, 5, 4, 3)
	assert.EqualValues(t, 26, odometer.Total())
	assert.Equal(t, 4, passed)
}
