package status

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
	"github.com/rebuilder/rebuilder/internal/state"
)

// Seconds is a span of time that is a number in JSON.
type Seconds float64

func seconds(d time.Duration) *Seconds { return new(Seconds(float64(max(0, d).Milliseconds()) / 1000)) }

// String gives the two largest units, as in 0.4s, 12m5s or 3d4h.
func (s Seconds) String() string {
	const minute, hour, day = 60, 3600, 86400
	switch n := int64(s); {
	case s < 10:
		return fmt.Sprintf("%.1fs", float64(s))
	case n < minute:
		return fmt.Sprintf("%ds", n)
	case n < hour:
		return fmt.Sprintf("%dm%ds", n/minute, n%minute)
	case n < day:
		return fmt.Sprintf("%dh%dm", n/hour, n%hour/minute)
	default:
		return fmt.Sprintf("%dd%dh", n/day, n%day/hour)
	}
}

// Headline puts the verdict in words.
func (r Report) Headline() string {
	switch r.Verdict {
	case Trusted:
		return "The cache is up to date"
	case Untrusted:
		return "The cache cannot be trusted"
	default:
		return "The cache cannot be checked"
	}
}

// String puts the problem behind the rules that have it.
func (f Finding) String() string {
	switch len(f.Rules) {
	case 0:
		return f.Problem
	case 1:
		return "Rule " + f.Rules[0] + ": " + f.Problem
	default:
		return "Rules " + display.Names(f.Rules) + ": " + f.Problem
	}
}

func ageText(age *Seconds) string {
	if age == nil {
		return unknown
	}
	return age.String()
}

// plainState words a state for people. JSON has the state itself.
func plainState(text string) string {
	if kind, waits := strings.CutPrefix(text, waitingFor("")); waits {
		return waitingFor("") + state.Kind(kind).Label()
	}
	return cmp.Or(map[string]string{
		"no watermark": "lag unknown", "not applied": "MySQL is behind", "not logged": "binlog incomplete", "not fenced": "waiting for replica",
		"not heard": "topics incomplete", "not published": "reader config differs", "disputed": "worker configs differ",
		"misfit tables": "tables do not fit", "hidden tables": "tables not readable", "no rule waits": "no active rule",
	}[text], text)
}

// StateText is its state in plain words.
func (s Server) StateText() string { return plainState(s.State) }

// StateText is its state in plain words.
func (r Rule) StateText() string { return plainState(r.State) }

// KindText is its kind in plain words.
func (j Job) KindText() string { return state.Kind(j.Kind).Label() }

// LagText is the age of its oldest mark, or "unknown".
func (s Server) LagText() string { return ageText(s.Lag) }

// ReplicasText says how many changes wait for.
func (s Server) ReplicasText() string {
	switch {
	case s.Replicas == 0:
		return "-"
	case len(s.PassedOver) == 0:
		return strconv.Itoa(s.Replicas)
	default:
		return fmt.Sprintf("%d (%d down or behind)", s.Replicas, len(s.PassedOver))
	}
}

// BacklogText counts the messages in Kafka, if that is known.
func (s Server) BacklogText() string {
	if s.Backlog == nil {
		return "-"
	}
	return strconv.FormatInt(*s.Backlog, 10)
}

// LagText is the watermark's age, or "unknown".
func (r Rule) LagText() string { return ageText(r.Lag) }

// TablesText counts the rule's tables. A + stands for those on servers that did not answer.
func (r Rule) TablesText() string {
	if r.TableCount == nil {
		return "-"
	}
	text := strconv.Itoa(*r.TableCount)
	if len(r.Unreached) > 0 {
		text += "+"
	}
	if r.MisfitCount > 0 {
		text += fmt.Sprintf(" (%d not fitting)", r.MisfitCount)
	}
	return text
}

// CountsTables reports whether any rule may have many.
func (r Report) CountsTables() bool {
	return slices.ContainsFunc(r.Rules, func(rule Rule) bool { return rule.TableCount != nil })
}

// SweptText says when the last sweep ended.
func (r Rule) SweptText() string {
	if r.Swept == nil {
		return "-"
	}
	return r.Swept.String() + " ago"
}

// FilterText describes the bloom filter, if there is one.
func (r Rule) FilterText() string {
	switch f := r.Filter; {
	case f == nil:
		return "-"
	case f.State == answering:
		return fmt.Sprintf("%s, %.2f%% false positives", display.Count(f.Keys, "key"), 100*f.Rate)
	default:
		return f.State
	}
}

// StateText says whether the job runs, and for how long it has.
func (j Job) StateText() string {
	if j.Running == nil {
		return "waiting"
	}
	return "running for " + j.Running.String()
}

// Print writes the report for a terminal.
func (r Report) Print(w io.Writer) {
	fmt.Fprintf(w, "%s. %s\n", r.Headline(), display.Plain(r.Summary))
	if len(r.Findings) > 0 {
		fmt.Fprintln(w)
	}
	for _, f := range r.Findings {
		fmt.Fprintf(w, "%-8s %s\n", f.Level, display.Plain(f.String()))
		if f.Fix != "" {
			fmt.Fprintf(w, "%-8s %s\n", "", display.Plain(f.Fix))
		}
	}
	display.Table(w, "\nSTAGE\tSTATE\tDETAIL", r.Stages, func(s Stage) []string { return []string{s.Name, s.State, s.Detail} })
	display.Table(w, "\nSERVER\tSTATE\tLAG\tREADER\tPOSITION\tCOMMIT CHECK\tREPLICAS\tBACKLOG", r.Servers, func(s Server) []string {
		return []string{s.Name, s.StateText(), s.LagText(), s.Reader, cmp.Or(s.Position, "-"), cmp.Or(string(s.Fence), "-"), s.ReplicasText(), s.BacklogText()}
	})
	r.printRules(w)
	r.Consistency.print(w)
	display.Table(w, "\nJOB\tRULE\tSTATE\tREASON", r.Jobs, func(j Job) []string { return []string{j.KindText(), j.Rule, j.StateText(), j.Reason} })
}

func (r Report) printRules(w io.Writer) {
	header, counted := "\nRULE\tREBUILD\tSTATE\tLAG\tCHANGED KEYS\tWERE CACHED\tLAST SWEEP\tBLOOM FILTER", r.CountsTables()
	if counted {
		header += "\tTABLES"
	}
	display.Table(w, header, r.Rules, func(r Rule) []string {
		cells := []string{r.Name, r.Rebuild, r.StateText(), r.LagText(), fmt.Sprint(r.Dirty), fmt.Sprint(r.Found), r.SweptText(), r.FilterText()}
		if counted {
			cells = append(cells, r.TablesText())
		}
		return cells
	})
}
