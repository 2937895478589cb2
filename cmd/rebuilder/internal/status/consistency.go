package status

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
	"github.com/rebuilder/rebuilder/internal/consistency"
	"github.com/rebuilder/rebuilder/internal/state"
)

// usualLag is the most that a watermark trails the keys by while nothing waits, where changes come from the binlog.
const usualLag = 3 * time.Second

// Consistency says how soon recent commits were right in Redis.
type Consistency struct {
	// Commits counts those of the last Period. Estimated says that it is worked out from the Samples.
	Commits   int64   `json:"commits"`
	Estimated bool    `json:"estimated"`
	Samples   int     `json:"samples"`
	Period    Seconds `json:"period_seconds"`
	Shares    []Share `json:"shares"`
	// Unknown says why a share is missing.
	Unknown string `json:"unknown,omitempty"`
}

// Share is that of the commits which were right within a time.
type Share struct {
	Within Seconds `json:"within_seconds"`
	// Share is nil if it is not known. Late counts the others so far, and is nil if commit times are too coarse for that.
	Share *float64 `json:"share,omitempty"`
	Late  *int64   `json:"late,omitempty"`
}

// sampleFacts is what Redis showed of the recent commits.
type sampleFacts struct {
	consistency.Counts
	period time.Duration
	err    error
}

// askSample does not wait long, since the verdict does not need it.
func askSample(ctx context.Context, store *state.Store) (f sampleFacts) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	f.Counts, f.period, f.err = store.Consistency(ctx)
	return f
}

func (j *judgement) consistency(r Report) Consistency {
	f := j.sample
	c := Consistency{Commits: f.Commits, Estimated: f.Estimated, Samples: f.Samples, Period: *seconds(f.period)}
	waited, why := j.waited(r)
	for i, limit := range consistency.Limits() {
		s := Share{Within: *seconds(limit)}
		share, known := f.Share(i)
		if known {
			s.Late = &f.Late[i]
		}
		if known && waited <= limit {
			s.Share = &share
		} else if waited > limit {
			c.Unknown = why
		}
		c.Shares = append(c.Shares, s)
	}
	switch {
	case j.redisErr != nil || f.err != nil:
		c.Unknown = "The samples could not be read from Redis."
	case c.Unknown != "":
	case f.Commits == 0:
		c.Unknown = "No commit has been timed in the last few minutes."
	case f.Resolution >= consistency.Unbounded:
		c.Unknown = "Some commits had no time, or could not be read."
	case f.Resolution > 0:
		c.Unknown = "Commit times come in whole seconds."
	}
	return c
}

// waited returns how long commits that are not counted yet may have been waiting, and says so. No share holds for a shorter limit.
func (j *judgement) waited(r Report) (time.Duration, string) {
	if r.Verdict != Trusted {
		return consistency.Unbounded, "Commits may be waiting, and are not counted yet."
	}
	var lag Seconds
	for _, rule := range r.Rules {
		lag = max(lag, *rule.Lag)
	}
	usual := usualLag
	if !slices.ContainsFunc(j.cfg.MySQL, func(m config.MySQL) bool { return m.Changes == nil }) {
		usual = DefaultMaxLag // Only heartbeats move the watermark.
	}
	return lag.duration() - usual, fmt.Sprintf("Commits from the last %v may be waiting, and are not counted yet.", lag)
}

func (s Seconds) duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// WithinText is the time, as in "10 ms".
func (s Share) WithinText() string {
	if s.Within < 1 {
		return fmt.Sprintf("%.0f ms", 1000*float64(s.Within))
	}
	return fmt.Sprintf("%.0f s", float64(s.Within))
}

// Text is rounded down, so that only a share with no late commit is 100%.
func (s Share) Text() string {
	switch {
	case s.Share == nil:
		return unknown
	case *s.Late == 0:
		return "100%"
	}
	const slip = 1e-9 // 0.9999 is a little less as a float.
	hundredths := min(int(*s.Share*10_000+slip), 9999)
	return fmt.Sprintf("%d.%02d%%", hundredths/100, hundredths%100)
}

// Text says what the shares rest on, and why any is unknown.
func (c Consistency) Text() string {
	var counted string
	switch {
	case c.Estimated:
		counted = fmt.Sprintf("About %s commits in the last %v, from %s samples. ", humanize.Comma(roughly(c.Commits)), c.Period, humanize.Comma(int64(c.Samples)))
	case c.Commits > 0:
		counted = fmt.Sprintf("%s in the last %v, all sampled. ", display.Count(c.Commits, "commit"), c.Period)
	}
	return strings.TrimSpace(counted + c.Unknown)
}

// roughly keeps three digits.
func roughly(n int64) int64 {
	if n < 1000 {
		return n
	}
	return 10 * roughly(n/10)
}

func (c Consistency) print(w io.Writer) {
	header, row := "\nRIGHT IN REDIS WITHIN", []string{"share of commits"}
	for _, s := range c.Shares {
		header, row = header+"\t"+s.WithinText(), append(row, s.Text())
	}
	display.Table(w, header, [][]string{row}, func(cells []string) []string { return cells })
	fmt.Fprintln(w, c.Text())
}
