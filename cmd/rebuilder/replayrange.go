package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/config"
)

var (
	binlogPosition = regexp.MustCompile(`^.+\.\d+:\d{1,19}$`)
	kafkaPosition  = regexp.MustCompile(`^\d{1,9}:\d{1,18}(, ?\d{1,9}:\d{1,18})*$`)
)

// replayRange is the ends of a replay.
type replayRange struct{ from, to cdc.Point }

// parseReplayRange reads --from and --to. Durations count back from now, and a time without a zone is in now's.
func parseReplayRange(from, to string, inKafka bool, now time.Time) (r replayRange, err error) {
	if r.from, err = parsePoint(from, "earliest", inKafka, now); err != nil {
		return r, fmt.Errorf("--from %q %w", from, err)
	}
	if r.to, err = parsePoint(to, "now", inKafka, now); err != nil {
		return r, fmt.Errorf("--to %q %w", to, err)
	}
	switch start, end := r.from.Time, r.to.Time; {
	case start.After(now):
		return r, fmt.Errorf("--from is %s, which is in the future: by MySQL's clock it is %s", start.Format(time.RFC3339), now.Format(time.RFC3339))
	case !end.IsZero() && end.Before(start):
		return r, fmt.Errorf("the range ends at %s, before it starts at %s; swap --from and --to", end.Format(time.RFC3339), start.Format(time.RFC3339))
	}
	return r, nil
}

// isTime reports whether one end is a time, or the word that leaves it open.
func isTime(text, open string) bool {
	text = strings.TrimSpace(text)
	_, ok := parseTime(text, time.Now())
	return ok || text == open
}

// parsePoint reads one end. The word open stands for the zero Point.
func parsePoint(text, open string, inKafka bool, now time.Time) (cdc.Point, error) {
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
	case inKafka && isKafka, !inKafka && isBinlog:
		return cdc.Point{Position: text}, nil
	case isBinlog:
		return cdc.Point{}, errors.New("is a binlog position, but with kafka in the config a replay reads Kafka; write a time, or PARTITION:OFFSET as in 0:1200,1:985")
	}
	position := "binlog.000042:157"
	if inKafka {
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

func pointText(p cdc.Point, open string) string {
	if !p.Time.IsZero() {
		return p.Time.UTC().Format(time.RFC3339Nano)
	}
	return cmp.Or(p.Position, open)
}
