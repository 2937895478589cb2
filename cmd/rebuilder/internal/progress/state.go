package progress

import (
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// state is a job at one moment.
type state struct {
	Options
	done, resumed int64
	elapsed       time.Duration
	note          string
}

// hasTotal is false also once the job has outrun its estimate.
func (s state) hasTotal() bool {
	return s.Total > 0 && (s.done < s.Total || s.done == s.Total && !s.Estimate)
}

func (s state) rate() float64 {
	return float64(max(0, s.done-s.resumed)) / max(s.elapsed, time.Millisecond).Seconds()
}

// figures reads like "1,200 of about 5,000 keys, 400/s, 10s left".
func (s state) figures() string {
	p := message.NewPrinter(language.English)
	parts := []string{p.Sprintf("%d %s", s.done, s.Unit), p.Sprintf("%.0f/s", s.rate())}
	if s.hasTotal() {
		about := ""
		if s.Estimate {
			about = "about "
		}
		parts[0] = p.Sprintf("%d of %s%d %s", s.done, about, s.Total, s.Unit)
		if left := float64(s.Total-s.done) / s.rate(); left < (1000 * time.Hour).Seconds() {
			parts = append(parts, (time.Duration(left+0.5)*time.Second).String()+" left")
		}
	}
	if s.note != "" {
		return strings.Join(parts, ", ") + " (" + s.note + ")"
	}
	return strings.Join(parts, ", ")
}

func (s state) summary() string {
	return message.NewPrinter(language.English).Sprintf("%s: %d %s in %s, %.0f/s",
		s.Label, s.done, s.Unit, s.elapsed.Round(time.Millisecond), s.rate())
}
