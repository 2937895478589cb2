package progress

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/rivo/uniseg"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Progress is a courtesy, so a failure to write it does not fail the job.

// lines suits a log file.
type lines struct{ w io.Writer }

func (l lines) show(s state) { _, _ = fmt.Fprintf(l.w, "%s: %s\n", s.Label, s.figures()) }
func (lines) clear()         {}

// bar redraws one line of a terminal.
type bar struct {
	w       io.Writer
	columns func() int
}

const barWidth = 16

// EraseLine takes a bar off a terminal's line.
const EraseLine = "\r\x1b[K"

func (b *bar) show(s state) {
	line := s.Label + ": " + s.figures()
	if s.hasTotal() {
		line = s.Label + " " + gauge(s) + " " + s.figures()
	}
	// A line that wraps cannot be redrawn.
	_, _ = io.WriteString(b.w, EraseLine+truncate(line, b.columns()-1))
}

func (b *bar) clear() { _, _ = io.WriteString(b.w, EraseLine) }

// gauge returns the percentage and the bar itself.
func gauge(s state) string {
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

func columns(terminal *os.File) int {
	if width, _, err := term.GetSize(int(terminal.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}
