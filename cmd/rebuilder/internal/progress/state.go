package progress

import (
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/rebuilder/rebuilder/rebuild"
)

// state is a job at one moment.
type state struct {
	Options
	rebuild.Progress
	elapsed time.Duration
}

// hasTotal is false also once the job has reached its estimate.
func (s state) hasTotal() bool {
	return s.Done < s.Total
}

func (s state) rate() float64 {
	return float64(max(0, s.Done-s.Resumed)) / max(s.elapsed, time.Millisecond).Seconds()
}

// figures reads like "1,200 of about 5,000 keys, 400/s, 10s left".
func (s state) figures() string {
	p := message.NewPrinter(language.English)
	parts := []string{p.Sprintf("%d %s", s.Done, s.Unit), p.Sprintf("%.0f/s", s.rate())}
	if s.hasTotal() {
		parts[0] = p.Sprintf("%d of about %d %s", s.Done, s.Total, s.Unit)
		if left := float64(s.Total-s.Done) / s.rate(); left < (1000 * time.Hour).Seconds() {
			parts = append(parts, (time.Duration(left+0.5)*time.Second).String()+" left")
		}
	}
	if s.Holding != "" {
		return strings.Join(parts, ", ") + " (" + s.Holding + ")"
	}
	return strings.Join(parts, ", ")
}

func (s state) summary() string {
	return message.NewPrinter(language.English).Sprintf("%s: %d %s in %s, %.0f/s",
		s.Label, s.Done, s.Unit, s.elapsed.Round(time.Millisecond), s.rate())
}
