package audit

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
)

// How much the text shows. JSON has everything.
const (
	shownCases  = 10
	shownGroups = 20
	lineWidth   = 100
	barWidth    = 40
)

// String returns the name of the group for people.
func (s Subject) String() string {
	if s.Rule != "" {
		return "rule " + s.Rule
	}
	if s.KeyEncoding != "" {
		return s.Pattern + display.JavaMark
	}
	return s.Pattern
}

// Print writes the report for people, the verdict first. Write errors are left for out to report.
func (r *Report) Print(out io.Writer) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	r.printVerdict(w)
	for _, finding := range r.Findings {
		finding.print(w)
	}
	for _, skip := range r.Skipped {
		skip.print(w)
	}
	r.printGroups(w)
	r.printExpiry(w)
	_ = w.Flush()
}

func (r *Report) printVerdict(w io.Writer) {
	var problems int64
	for _, finding := range r.Findings {
		if finding.Severity == Problem {
			problems++
		}
	}
	verdict := "No problem found"
	if problems > 0 {
		verdict = display.Count(problems, "problem") + " found"
	}
	fmt.Fprintf(w, "%s in %s", verdict, display.Count(r.Keys, "key"))
	if r.Bytes > 0 {
		fmt.Fprintf(w, " (%s)", display.Bytes(r.Bytes))
	}
	if r.Masters > 1 {
		fmt.Fprintf(w, " on %d masters", r.Masters)
	}
	if len(r.Skipped) > 0 {
		fmt.Fprint(w, ", but not everything could be checked")
	}
	fmt.Fprintln(w, ".")
}

func (f Finding) print(w io.Writer) {
	fmt.Fprintf(w, "\n%s: %s\n", strings.ToUpper(string(f.Severity)), f.Title)
	for _, c := range f.Cases[:min(len(f.Cases), shownCases)] {
		c.print(w)
	}
	printRest(w, len(f.Cases)-shownCases)
	line := " "
	for word := range strings.FieldsSeq(f.Advice) {
		if len(line)+len(word) >= lineWidth {
			fmt.Fprintln(w, line)
			line = " "
		}
		line += " " + word
	}
	fmt.Fprintln(w, line)
}

func (c Case) print(w io.Writer) {
	count := display.Count(c.Count, "key")
	if c.Command != "" {
		count = display.Count(c.Count, "call")
	}
	about := cmp.Or(c.Example, c.Detail)
	if c.Example != "" && c.Detail != "" {
		about = c.Example + " (" + c.Detail + ")"
	}
	fmt.Fprintf(w, "    %s\t%s\t%s\n", cmp.Or(c.Command, c.String()), count, about)
}

func (s Skip) print(w io.Writer) {
	fmt.Fprintf(w, "\nNOT CHECKED: %s.\n", s.Reason)
	var names []string
	for _, check := range s.Checks {
		names = append(names, string(check))
	}
	if len(names) > 0 {
		fmt.Fprintf(w, "  Incomplete: %s.\n", strings.Join(names, ", "))
	}
}

func (r *Report) printGroups(w io.Writer) {
	if len(r.Groups) == 0 {
		return
	}
	fmt.Fprint(w, "\nGROUP\tKEYS\tMEMORY\tNO TTL\tTYPES\n")
	for _, g := range r.Groups[:min(len(r.Groups), shownGroups)] {
		memory := "-"
		if g.Bytes > 0 {
			memory = display.Bytes(g.Bytes)
		}
		fmt.Fprintf(w, "%s\t%d\t%s\t%d\t%s\n", g.Subject, g.Keys, memory, g.WithoutTTL, strings.Join(slices.Sorted(maps.Keys(g.Types)), ", "))
	}
	printRest(w, len(r.Groups)-shownGroups)
}

func (r *Report) printExpiry(w io.Writer) {
	most := slices.MaxFunc(r.Expiry, func(a, b Bin) int { return cmp.Compare(a.Keys, b.Keys) }).Keys
	if most == 0 {
		return
	}
	fmt.Fprint(w, "\nEXPIRES\tKEYS\t\n")
	for _, bin := range r.Expiry {
		label := "later"
		if bin.WithinSeconds > 0 {
			label = "within " + span(bin.WithinSeconds)
		}
		fmt.Fprintf(w, "%s\t%d\t%s\n", label, bin.Keys, strings.Repeat("#", int((bin.Keys*barWidth+most-1)/most)))
	}
}

func printRest(w io.Writer, rest int) {
	if rest > 0 {
		fmt.Fprintf(w, "    and %d more; --json lists them\n", rest)
	}
}

// span writes seconds as, say, 2d3h or 59m44s.
func span(seconds int64) string {
	var b strings.Builder
	left := time.Duration(seconds) * time.Second
	for i, unit := range []time.Duration{day, time.Hour, time.Minute, time.Second} {
		if left >= unit {
			fmt.Fprintf(&b, "%d%c", left/unit, "dhms"[i])
			left %= unit
		}
	}
	return b.String()
}
