// Package when reads the ends of a replay as an operator writes them, and tells how far between them it has come.
package when

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
)

// Source is where the changes are kept, which decides how a position is written.
type Source bool

// The sources.
const (
	Binlog Source = false
	Kafka  Source = true
)

var (
	binlogPosition = regexp.MustCompile(`^.+\.\d+:\d{1,19}$`)
	kafkaPosition  = regexp.MustCompile(`^\d{1,9}:\d{1,18}(, ?\d{1,9}:\d{1,18})*$`)
)

// Range is a stretch of past changes.
type Range struct{ From, To cdc.Point }

// Parse reads both ends. Durations count back from now, and a time without a zone is in now's.
func Parse(from, to string, source Source, now time.Time) (r Range, err error) {
	if r.From, err = source.point(from, "earliest", now); err != nil {
		return r, fmt.Errorf("--from %q %w", from, err)
	}
	if r.To, err = source.point(to, "now", now); err != nil {
		return r, fmt.Errorf("--to %q %w", to, err)
	}
	switch start, end := r.From.Time, r.To.Time; {
	case start.After(now):
		return r, fmt.Errorf("--from is %s, which is in the future: by MySQL's clock it is %s", start.Format(time.RFC3339), now.Format(time.RFC3339))
	case !end.IsZero() && end.Before(start):
		return r, fmt.Errorf("the range ends at %s, before it starts at %s; swap --from and --to", end.Format(time.RFC3339), start.Format(time.RFC3339))
	}
	return r, nil
}

// point reads one end. The word open stands for the zero Point.
func (s Source) point(text, open string, now time.Time) (cdc.Point, error) {
	text = strings.TrimSpace(text)
	if text == open {
		return cdc.Point{}, nil
	}
	if t, ok := parseTime(text, now); ok {
		if t.Unix() <= 0 {
			return cdc.Point{}, errors.New("is before 1970; for all that is kept, write --from earliest")
		}
		return cdc.Point{Time: t}, nil
	}
	isKafka, isBinlog := kafkaPosition.MatchString(text), binlogPosition.MatchString(text)
	switch {
	case s == Kafka && isKafka, s == Binlog && isBinlog:
		return cdc.Point{Position: text}, nil
	case isBinlog:
		return cdc.Point{}, errors.New("is a binlog position, but with kafka in the config a replay reads Kafka; write a time, or PARTITION:OFFSET as in 0:1200,1:985")
	}
	position := "binlog.000042:157"
	if s == Kafka {
		position = "0:1200,1:985"
	}
	return cdc.Point{}, fmt.Errorf("is not a time such as 2030-01-31T14:00:00Z, a duration ago such as 2h, a position such as %s, or %s", position, open)
}

func parseTime(text string, now time.Time) (time.Time, bool) {
	if ago, err := config.ParseDuration(strings.TrimSuffix(text, " ago")); err == nil {
		return now.Add(-ago), true
	}
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
