package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
)

const fromBinlog, fromKafka = false, true

func noon() time.Time { return time.Date(2030, 1, 31, 12, 0, 0, 0, time.FixedZone("", 3600)) }

func TestTimesAreReadInEveryForm(t *testing.T) {
	for text, ago := range map[string]time.Duration{
		"2h": 2 * time.Hour, "1d12h": 36 * time.Hour, "90s ago": 90 * time.Second, "0": 0,
		"2030-01-31T10:00:00Z": time.Hour, "2030-01-31 10:00:00.5Z": time.Hour - time.Second/2, "2030-01-31T12:00+02:00": time.Hour,
		"2030-01-31 11:59:30": 30 * time.Second, "2030-01-31T11:30": 30 * time.Minute, " 2030-01-31 ": 12 * time.Hour,
		"2030-01-31 11:59:59.75": time.Second / 4,
	} {
		for _, inKafka := range []bool{fromBinlog, fromKafka} {
			r, err := parseReplayRange(text, "now", inKafka, noon())
			require.NoError(t, err, text)
			assert.Equal(t, ago, noon().Sub(r.from.Time), text)
			assert.Zero(t, r.to)
		}
	}
}

func TestPositionsAreTheSources(t *testing.T) {
	r, err := parseReplayRange("earliest", "my.bin.000042:157", fromBinlog, noon())
	require.NoError(t, err)
	assert.Equal(t, replayRange{to: cdc.Point{Position: "my.bin.000042:157"}}, r)

	r, err = parseReplayRange("0:1200,1:985", "now", fromKafka, noon())
	require.NoError(t, err)
	assert.Equal(t, replayRange{from: cdc.Point{Position: "0:1200,1:985"}}, r)
}

func TestMistakesNameTheFlagAndTheFix(t *testing.T) {
	for _, c := range []struct {
		from, to string
		inKafka  bool
		want     string
	}{
		{"yesterday", "now", fromBinlog, `--from "yesterday" is not a time`},
		{"", "now", fromKafka, "such as 0:1200,1:985, or earliest"},
		{"1h", "earliest", fromBinlog, `--to "earliest" is not`},
		{"300", "now", fromBinlog, "a duration ago such as 2h"},
		{"-2h", "now", fromBinlog, "a duration ago such as 2h"},
		{"2030-02-31", "now", fromBinlog, "is not a time"},
		{"0:1200", "now", fromBinlog, "such as binlog.000042:157"},
		{"binlog.000042:157", "now", fromKafka, "a replay reads Kafka"},
		{"2030-02-01", "now", fromBinlog, "in the future"},
		{"1h", "2h", fromKafka, "swap --from and --to"},
		{"1h", "0001-01-01T00:00:00Z", fromBinlog, "before 1970"},
	} {
		_, err := parseReplayRange(c.from, c.to, c.inKafka, noon())
		assert.ErrorContains(t, err, c.want)
	}
}
