package main

import (
	"fmt"
	"strings"
)

// target bounds a ratio, and says which way is better. A bound of zero is none.
type target struct {
	bound       float64
	lowerIsGood bool
}

func atLeast(bound float64) target { return target{bound: bound} }
func atMost(bound float64) target  { return target{bound: bound, lowerIsGood: true} }

// comparison is one row of the report: a figure of each side, from each round.
type comparison struct {
	work, beside, unit string
	target             target
	ours, theirs       []float64
}

func (c *comparison) add(ours, theirs float64) {
	c.ours, c.theirs = append(c.ours, ours), append(c.theirs, theirs)
}

func (c *comparison) ratio() spread { return ratio(c.ours, c.theirs) }

func (c *comparison) missed() bool {
	if c.target.lowerIsGood {
		return c.target.bound > 0 && c.ratio().median > c.target.bound
	}
	return c.ratio().median < c.target.bound
}

func (c *comparison) verdict() string {
	if c.target.bound == 0 {
		return ""
	}
	sign, verdict := "≥", "met"
	if c.target.lowerIsGood {
		sign = "≤"
	}
	if c.missed() {
		verdict = "**missed**"
	}
	return fmt.Sprintf("%s %v: %s", sign, c.target.bound, verdict)
}

// The parts whose CPU time is measured.
const (
	partMySQL  = "MySQL"
	partReader = "Reader"
	partKafka  = "Kafka"
	partWorker = "Worker"
	partBoth   = "Reader and worker in one"
	partRedis  = "Redis"
)

// cost is the CPU time that each part spent on a change, in microseconds, from each round.
type cost struct {
	work  string
	parts map[string][]float64
}

func (c *cost) add(spent cpuTimes, changes int) {
	for part, took := range spent {
		c.parts[part] = append(c.parts[part], float64(took.Microseconds())/float64(changes))
	}
}

type results struct {
	comparisons []*comparison
	costs       []*cost
	// shares is nil unless consistency was measured.
	shares *shares
}

func (r *results) compare(work, beside, unit string, goal target) *comparison {
	c := &comparison{work: work, beside: beside, unit: unit, target: goal}
	r.comparisons = append(r.comparisons, c)
	return c
}

func (r *results) cost(work string) *cost {
	c := &cost{work: work, parts: map[string][]float64{}}
	r.costs = append(r.costs, c)
	return c
}

// tables returns the report in Markdown.
func (r *results) tables() string {
	var out strings.Builder
	row := func(cells ...string) { out.WriteString("| " + strings.Join(cells, " | ") + " |\n") }
	row("Work", "Beside", "In", "Ours", "Theirs", "Ratio (range)", "Target")
	out.WriteString("|---|---|---|--:|--:|--:|---|\n")
	for _, c := range r.comparisons {
		s := c.ratio()
		row(c.work, c.beside, c.unit, figure(median(c.ours)), figure(median(c.theirs)),
			fmt.Sprintf("**%s** (%s–%s)", figure(s.median), figure(s.least), figure(s.most)), c.verdict())
	}
	if r.shares != nil {
		out.WriteString(r.shares.table())
	}
	if len(r.costs) == 0 {
		return out.String()
	}
	parts := []string{partMySQL, partReader, partKafka, partWorker, partBoth, partRedis}
	out.WriteString("\n")
	row(append([]string{"µs of CPU for a change"}, parts...)...)
	out.WriteString("|---" + strings.Repeat("|--:", len(parts)) + "|\n")
	for _, c := range r.costs {
		cells := []string{c.work}
		for _, part := range parts {
			cell := ""
			if rounds := c.parts[part]; rounds != nil {
				cell = fmt.Sprintf("%.2f", median(rounds))
			}
			cells = append(cells, cell)
		}
		row(cells...)
	}
	return out.String()
}
