package status

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/internal/consistency"
	"github.com/rebuilder/rebuilder/rebuild"
)

func TestAShareIsShownOnlyWhileItIsKnownAndCurrent(t *testing.T) {
	const counted, none = " About 1,000,000 commits in the last 4m10s, from 4,097 samples.", "unknown unknown unknown unknown"
	behind := func(by time.Duration) func(*facts) {
		return func(f *facts) { f.time = f.time.Add(by - time.Second/2) }
	}
	for name, c := range map[string]struct {
		change func(*facts)
		shown  string
	}{
		"rounded down":  {func(*facts) {}, "97.31% 99.99% 99.99% 100%" + counted},
		"usual lag":     {behind(3 * time.Second), "97.31% 99.99% 99.99% 100%" + counted},
		"a short stall": {behind(5 * time.Second), "unknown unknown unknown 100%" + counted + " Commits from the last 5.0s may be waiting, and are not counted yet."},
		"a long stall":  {behind(14 * time.Second), none + counted + " Commits from the last 14s may be waiting, and are not counted yet."},
		"stopped":       {func(f *facts) { f.servers[0].binlog.Reading = false }, none + counted + " Commits may be waiting, and are not counted yet."},
		"no watermark":  {func(f *facts) { f.rules[0].Watermark = time.Time{} }, none + counted + " Commits may be waiting, and are not counted yet."},
		"whole seconds": {func(f *facts) { f.sample.Resolution = time.Second }, "unknown unknown unknown 100%" + counted + " Commit times come in whole seconds."},
		"no times":      {func(f *facts) { f.sample.Resolution = consistency.Unbounded }, none + counted + " Some commits had no time, or could not be read."},
		"no commits":    {func(f *facts) { f.sample = sampleFacts{} }, none + " No commit has been timed in the last few minutes."},
		"unreadable":    {func(f *facts) { f.sample = sampleFacts{err: errors.New("refused")} }, none + " The samples could not be read from Redis."},
		"few commits": {func(f *facts) { f.sample.Counts = consistency.Counts{Commits: 3, Samples: 3, Late: [4]int64{3, 1}} },
			"0.00% 66.66% 100% 100% 3 commits in the last 4m10s, all sampled."},
	} {
		f := healthy()
		f.sample = sampleFacts{Counts: consistency.Counts{Commits: 1_000_000, Late: [4]int64{26_801, 100, 1, 0}, Samples: 4097, Estimated: true}, period: 250 * time.Second}
		c.change(&f)
		var text strings.Builder
		judge(&config.Config{MySQL: []config.MySQL{{}}, Rules: []rebuild.Rule{{Name: "item"}}}, time.Hour, f).Print(&text)
		_, shown, _ := strings.Cut(strings.Join(strings.Fields(text.String()), " "), "RIGHT IN REDIS WITHIN 10 ms 100 ms 1 s 10 s share of commits ")
		assert.Equal(t, c.shown, shown, name)
	}
}
