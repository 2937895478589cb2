package progress

import (
	"io"
	"strings"
	"time"

	"github.com/rivo/uniseg"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/rebuilder/rebuilder/rebuild"
)

const barWidth = 16

// EraseLine takes a bar off a terminal's line.
const EraseLine = "\r\x1b[K"

// state is a job at one moment.
type state struct {
	rebuild.Progress
	label, unit string
	elapsed     time.Duration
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
	parts := []string{p.Sprintf("%d %s", s.Done, s.unit), p.Sprintf("%.0f/s", s.rate())}
	if s.hasTotal() {
		parts[0] = p.Sprintf("%d of about %d %s", s.Done, s.Total, s.unit)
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
		s.label, s.Done, s.unit, s.elapsed.Round(time.Millisecond), s.rate())
}

// line suits a log file.
func (s state) line() string { return s.label + ": " + s.figures() + "\n" }

// bar redraws one line of a terminal.
func (s state) bar(columns int) string {
	line := s.label + ": " + s.figures()
	if s.hasTotal() {
		line = s.label + " " + s.gauge() + " " + s.figures()
	}
	// A line that wraps cannot be redrawn.
	return EraseLine + truncate(line, columns-1)
}

// gauge returns the percentage and the bar itself.
func (s state) gauge() string {
	g := progressbar.NewOptions64(s.Total,
		progressbar.OptionSetWriter(io.Discard), progressbar.OptionSetWidth(barWidth),
		progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false),
		progressbar.OptionSetRenderBlankState(true))
	_ = g.Set64(s.Done)
	return strings.TrimSpace(g.String())
}

func truncate(line string, columns int) string {
	for g := uniseg.NewGraphemes(line); g.Next(); {
		if columns -= g.Width(); columns < 0 {
			end, _ := g.Positions()
			return line[:end]
		}
	}
	return line
}
