// Package tally gathers what some messages show of how their producer is set up. It does no I/O, and keeps no value of a row.
package tally

import (
	"bytes"
	"slices"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
)

// Signs are what messages have shown. That a sign is missing proves nothing.
type Signs struct {
	// Seen has the tables that some change was about.
	Seen map[cdc.Table]bool
	// Truncates says that a TRUNCATE was among them, and Statements that DDL or other SQL was.
	Truncates, Statements bool
	// ShowsNulls says that Maxwell wrote a NULL, and HidesNulls that it left one out, whichever was later.
	ShowsNulls, HidesNulls bool
	// Flaws has the time of the latest message with each. That is zero if the column's type alone shows it.
	Flaws map[Flaw]time.Time
}

// Tally takes messages of one format, in any order.
type Tally struct {
	Signs
	// Newest has the transaction of the latest change from the binlog, or is nil.
	Newest *envelope.Message

	format   envelope.Format
	splitter envelope.Rows
	nullsAt  time.Time
}

// New returns a tally of no messages.
func New(format envelope.Format) *Tally {
	return &Tally{format: format, Signs: Signs{Seen: map[cdc.Table]bool{}, Flaws: map[Flaw]time.Time{}}}
}

// Add takes a message that could be decoded.
func (t *Tally) Add(m *envelope.Message) {
	switch m.Kind {
	case envelope.Nothing:
	case envelope.Statement, envelope.Query:
		t.Statements = true
	case envelope.Truncate:
		t.Seen[m.TableName()], t.Truncates = true, true
	default:
		t.Seen[m.TableName()] = true
		if !m.Snapshot && (t.Newest == nil || !m.Time.Before(t.Newest.Time)) {
			t.Newest = &envelope.Message{Kind: m.Kind, Time: m.Time, File: bytes.Clone(m.File), Offset: m.Offset, GTID: bytes.Clone(m.GTID)}
		}
		if t.format == envelope.Maxwell && !m.Time.Before(t.nullsAt) {
			t.addNulls(m)
		}
	}
}

// addNulls knows that a column which is set to NULL is among the old values, whether or not it is among the new.
func (t *Tally) addNulls(m *envelope.Message) {
	isNull := func(f envelope.Field) bool { return f.Value[0] == 'n' }
	_ = t.splitter.Each(m, func(before, after []envelope.Field) { // Rows that cannot be read show nothing.
		shows := slices.ContainsFunc(before, isNull) || slices.ContainsFunc(after, isNull)
		hides := !shows && m.Kind == envelope.Update && slices.ContainsFunc(before, func(old envelope.Field) bool {
			return !slices.ContainsFunc(after, func(f envelope.Field) bool { return bytes.Equal(f.Name, old.Name) })
		})
		if shows || hides {
			t.ShowsNulls, t.HidesNulls, t.nullsAt = shows, hides, m.Time
		}
	})
}
