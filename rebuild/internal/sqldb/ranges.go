package sqldb

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// rangeScan reads a table in short ranges of an index: no query and no transaction outlasts a range.
//
// A range is given by its bounds, not by a count of rows, so the ranges divide
// the table whatever ties there are in its order and whatever is written meanwhile.
type rangeScan struct {
	Pool *Pool
	From string
	// Where lists conditions that rows must meet.
	Where []string
	// Order are the columns to go by. Rows with NULL in one are left out.
	Order []schema.Column
	// Select is the SQL for the columns to return.
	Select string
	// Rows is the length of a range, give or take ties.
	Rows int
}

// bounds are the rows after From, up to and including To. Nil is the order's start as From, and its end as To.
type bounds struct{ From, To []cdc.Value }

// Next finds the range that follows a cursor.
func (s rangeScan) Next(ctx context.Context, from []cdc.Value) (bounds, error) {
	r := bounds{From: from}
	if len(s.Order) == 0 {
		return r, nil
	}
	cursors, order := make([]string, len(s.Order)), make([]string, len(s.Order))
	for i, c := range s.Order {
		cursors[i], order[i] = schema.Quote(c.Name), schema.Quote(c.Name)
		if isOrdinal(c) {
			cursors[i] = "CAST(" + cursors[i] + " + 0 AS UNSIGNED)"
		}
	}
	query, args := s.query(cursors, r)
	query += fmt.Sprintf(" ORDER BY %s LIMIT %d, 1", strings.Join(order, ", "), s.Rows-1)
	err := s.Pool.each(ctx, query, args, func(row []cdc.Value) { r.To = slices.Clone(row) })
	return r, err
}

// each calls visit with each range after a cursor, in order.
func (s rangeScan) each(ctx context.Context, from []cdc.Value, visit func(bounds) error) error {
	for {
		r, err := s.Next(ctx, from)
		if err == nil {
			err = visit(r)
		}
		if err != nil || r.To == nil {
			return err
		}
		from = r.To
	}
}

// Read calls visit with each row of a range. The row is reused.
func (s rangeScan) Read(ctx context.Context, r bounds, visit func(row []cdc.Value)) error {
	query, args := s.query([]string{s.Select}, r)
	return s.Pool.each(ctx, query, args, visit)
}

func (s rangeScan) query(columns []string, r bounds) (string, []any) {
	conditions, args := []string{"TRUE"}, []any(nil)
	for _, where := range s.Where {
		conditions = append(conditions, "("+where+"\n)")
	}
	for _, c := range s.Order {
		if c.Nullable {
			conditions = append(conditions, schema.Quote(c.Name)+" IS NOT NULL")
		}
	}
	if r.From != nil {
		condition, bound := s.compare(r.From, ">", ">")
		conditions, args = append(conditions, condition), append(args, bound...)
	}
	if r.To != nil {
		condition, bound := s.compare(r.To, "<", "<=")
		conditions, args = append(conditions, condition), append(args, bound...)
	}
	return "SELECT " + strings.Join(columns, ", ") + " FROM " + s.From + " WHERE " + strings.Join(conditions, " AND "), args
}

// compare spells out a comparison of rows, since MySQL uses no index for (a, b) > (?, ?).
func (s rangeScan) compare(cursor []cdc.Value, operator, lastOperator string) (string, []any) {
	var (
		choices []string
		args    []any
	)
	for last := range s.Order {
		terms := make([]string, last+1)
		for i, c := range s.Order[:last+1] {
			op := "="
			if i == len(s.Order)-1 {
				op = lastOperator
			} else if i == last {
				op = operator
			}
			terms[i], args = schema.Quote(c.Name)+" "+op+" ?", append(args, bound(c, cursor[i]))
		}
		choices = append(choices, strings.Join(terms, " AND "))
	}
	return "(" + strings.Join(choices, " OR ") + ")", args
}

// isOrdinal reports whether a column sorts by its number, yet compares with text by its label.
func isOrdinal(c schema.Column) bool {
	return c.Type == schema.Enum || c.Type == schema.Set || len(c.DoubtfulLabels) > 0
}

func bound(c schema.Column, v cdc.Value) any {
	if isOrdinal(c) {
		n, _ := strconv.ParseUint(v.Data, 10, 64)
		return n
	}
	return c.Arg(v)
}
