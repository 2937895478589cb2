package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// shortestRun is the fewest consecutive integers that are asked for as a range.
const shortestRun = 4

// statement is SQL being written, with its parameters.
type statement struct {
	strings.Builder
	args []any
}

// anyOf writes a condition that holds where the columns equal one of the tuples.
// It uses ORs of ANDs, because MySQL scans a derived table for (a, b) IN (...).
func (s *statement) anyOf(columns []matcher, tuples [][]cdc.Value) {
	if len(columns) == 1 {
		s.in(columns[0], len(tuples), func(i int) cdc.Value { return tuples[i][columns[0].at] })
		return
	}
	s.or(len(tuples), func(i int) { s.equal(columns, tuples[i]) })
}

func (s *statement) or(n int, write func(i int)) {
	s.WriteString("(")
	for i := range n {
		if i > 0 {
			s.WriteString(" OR ")
		}
		write(i)
	}
	s.WriteString(")")
}

func (s *statement) equal(columns []matcher, values []cdc.Value) {
	if len(columns) == 0 {
		s.WriteString("TRUE")
	}
	for i, c := range columns {
		if i > 0 {
			s.WriteString(" AND ")
		}
		s.WriteString(c.wrap(schema.Quote(c.Name)) + " = " + c.wrap("?"))
		s.args = append(s.args, c.Arg(values[c.at]))
	}
}

func (s *statement) in(c matcher, n int, value func(i int) cdc.Value) {
	// In a prepared statement, MySQL finds no TIME in a list, and 5.7 compares a DECIMAL with one as a DOUBLE.
	if c.Type == schema.Time || c.Type == schema.Decimal {
		s.or(n, func(i int) { s.equal([]matcher{{Column: c.Column}}, []cdc.Value{value(i)}) })
		return
	}
	var runs [][2]int64
	var singles []any
	if c.Type == schema.Integer && n >= shortestRun {
		runs, singles = runsOf(c, n, value)
	} else {
		for i := range n {
			singles = append(singles, c.Arg(value(i)))
		}
	}
	if len(runs) == 0 {
		s.list(c, singles)
		return
	}
	s.or(len(runs)+min(len(singles), 1), func(i int) {
		if i == len(runs) {
			s.list(c, singles)
			return
		}
		s.WriteString(schema.Quote(c.Name) + " BETWEEN ? AND ?")
		s.args = append(s.args, runs[i][0], runs[i][1])
	})
}

func (s *statement) list(c matcher, args []any) {
	s.WriteString(c.wrap(schema.Quote(c.Name)) + " IN (" + c.wrap("?") + strings.Repeat(", "+c.wrap("?"), len(args)-1) + ")")
	s.args = append(s.args, args...)
}

// runsOf returns the first and last of each run of consecutive integers, and the parameters for the other values.
// MySQL descends its index once for a range, and for a list once for each value. Bulk writes and backfills are mostly runs.
func runsOf(c matcher, n int, value func(i int) cdc.Value) (runs [][2]int64, singles []any) {
	numbers := make([]int64, 0, n)
	for i := range n {
		v := value(i)
		if number, err := strconv.ParseInt(v.Data, 10, 64); err == nil && v.Kind == cdc.Number {
			numbers = append(numbers, number)
		} else {
			singles = append(singles, c.Arg(v))
		}
	}
	slices.Sort(numbers)
	for numbers = slices.Compact(numbers); len(numbers) > 0; {
		length := 1
		for length < len(numbers) && numbers[length] == numbers[length-1]+1 {
			length++
		}
		if length >= shortestRun {
			runs = append(runs, [2]int64{numbers[0], numbers[length-1]})
		} else {
			for _, number := range numbers[:length] {
				singles = append(singles, number)
			}
		}
		numbers = numbers[length:]
	}
	return runs, singles
}
