package doctor

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/topics"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
)

func sampled(sample topics.Sample) *server {
	s := &server{sample: &sample}
	s.Changes = &config.Changes{Format: sample.Format, Heartbeat: cdc.Table{Database: "ops", Name: "beat"}}
	return s
}

func TestWhatEachProducerNeverTells(t *testing.T) {
	for _, c := range []struct {
		sample topics.Sample
		fixes  []string
	}{
		{topics.Sample{Format: topics.Debezium}, []string{"skipped.operations=none", "include.schema.changes=true", "rebuilder sweep"}},
		{topics.Sample{Format: topics.Debezium, HasDDLTopic: true, Signs: topics.Signs{Truncates: true}}, []string{"rebuilder sweep"}},
		{topics.Sample{Format: topics.Maxwell}, []string{"use DELETE", "output_ddl=true", "rebuilder sweep"}},
		{topics.Sample{Format: topics.Maxwell, Signs: topics.Signs{Statements: true, HidesNulls: true}}, []string{"use DELETE", "rebuilder sweep", "output_nulls=true"}},
		{topics.Sample{Format: topics.Canal}, nil},
		{topics.Sample{Format: topics.Canal, Signs: topics.Signs{Flaws: map[topics.Flaw]time.Time{{Cause: topics.NoOldValue}: {}, {Cause: topics.Unsure}: {}}}},
			[]string{"binlog_row_image=FULL", "TIMESTAMP"}},
	} {
		findings, err := sampled(c.sample).checkProducer(t.Context())
		require.NoError(t, err)
		advice := (&Report{Findings: findings}).with(Advice)
		require.Len(t, advice, len(c.fixes), findings)
		for i, fix := range c.fixes {
			assert.Contains(t, advice[i].Fix, fix)
		}
	}
}

func TestAHeartbeatIsJudgedByItsAgeAndPeriod(t *testing.T) {
	now := time.Unix(1e9, 0)
	ago := func(seconds int64) time.Time { return time.Unix(now.Unix()-seconds, 0) }
	for want, beat := range map[string]topics.HeartbeatSample{
		"ok: .*made 2 s ago":         {Last: ago(2), Period: time.Second},
		"advice: .*only every 3 s":   {Last: ago(2), Period: 3 * time.Second},
		"problem: .*only every 60 s": {Last: ago(2), Period: time.Minute},
		"problem: .*10 minutes ago":  {Last: ago(600), Period: time.Second},
		"problem: no recent message": {Since: ago(60)},
		"skipped: .*cover only 1 s":  {Since: ago(1)},
	} {
		f := sampled(topics.Sample{Now: now, Heartbeat: beat}).judgeHeartbeat()
		assert.Regexp(t, want, fmt.Sprintf("%s: %s", f.Severity, f.Found))
	}
}
