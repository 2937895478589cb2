package message

import (
	"cmp"
	"slices"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/tablepattern"
)

// Fit is like Change, but cuts the change down until key and body together
// take at most limit bytes. Values become Absent, largest first, and those that
// find keys last: the primary key's, and the watched ones of the latest mark.
// If the names alone are too long the change only reports its table, whatever the limit.
func (e *Encoder) Fit(c *cdc.Change, now time.Time, limit int) (key, body []byte, cut bool) {
	if key, body, ok := e.within(c, now, limit); ok {
		return key, body, false
	}
	small := *c
	small.Before, small.After = slices.Clone(c.Before), slices.Clone(c.After)
	for _, column := range e.cutOrder(c) {
		// In both rows: a value left in only one would read as unchanged.
		for _, row := range [][]cdc.Value{small.Before, small.After} {
			if row != nil {
				row[column] = cdc.Value{}
			}
		}
		if key, body, ok := e.within(&small, now, limit); ok {
			return key, body, true
		}
	}
	small = cdc.Change{Op: cdc.OpUnknown, Table: c.Table, UnloggedCascades: c.UnloggedCascades, Origin: c.Origin, Reason: "a change was too large for a Kafka message"}
	if c.Op == cdc.OpSchema {
		small.Op = c.Op
	}
	key, body = e.Change(&small, now)
	return key, body, true
}

func (e *Encoder) within(c *cdc.Change, now time.Time, limit int) (key, body []byte, ok bool) {
	size := 0
	for column := range c.Columns {
		size += dataSize(c, column)
	}
	if size > limit { // spares a copy of a row that may be a gigabyte
		return nil, nil, false
	}
	key, body = e.Change(c, now)
	return key, body, len(key)+len(body) <= limit
}

func (e *Encoder) cutOrder(c *cdc.Change) []int {
	findsKeys := make([]int, len(c.Columns))
	for _, name := range slices.Concat(c.PrimaryKey, e.watched(c.Table)) {
		if column := c.Index(name); column >= 0 {
			findsKeys[column] = 1
		}
	}
	order := make([]int, len(c.Columns))
	for column := range order {
		order[column] = column
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(findsKeys[a]-findsKeys[b], dataSize(c, b)-dataSize(c, a))
	})
	return order
}

// watched returns the columns that the latest mark's watch asks of a table. Few changes need it, so no pattern is kept compiled.
func (e *Encoder) watched(table cdc.Table) []string {
	columns := slices.Clone(e.watch[table])
	for entry, more := range e.watch {
		if !entry.IsPattern() {
			continue
		}
		if p, err := tablepattern.Compile(entry.Name); err == nil && p.Matches(table) {
			columns = append(columns, more...)
		}
	}
	return columns
}

func dataSize(c *cdc.Change, column int) (size int) {
	if c.Before != nil {
		size += len(c.Before[column].Data)
	}
	if c.After != nil {
		size += len(c.After[column].Data)
	}
	return size
}
