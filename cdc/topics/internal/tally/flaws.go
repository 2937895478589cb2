package tally

import (
	"slices"
	"strings"
	"time"

	"github.com/go-faster/jx"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/spelling"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// Flaw is a column whose value is needed, and that a change does not give.
type Flaw struct {
	Cause  Cause
	Table  cdc.Table
	Column string
}

// Cause says why a value is not known.
type Cause uint8

// The causes.
const (
	// Absent is a column that the row lacks.
	Absent Cause = iota
	// Renamed is one that it has under another name, such as brandId for brand_id.
	Renamed
	// NoOldValue is one of which an update has only the new value.
	NoOldValue
	// Unsure is one whose value has no sure reading.
	Unsure
)

// AddChanges takes the changes that a message was translated to, and the columns that are needed of them.
func (t *Tally) AddChanges(m *envelope.Message, changes []cdc.Change, needed []string) {
	for _, c := range changes {
		for i, column := range c.Columns {
			noOld, noNew := isUnknown(c.Before, i), isUnknown(c.After, i)
			if !noOld && !noNew || !slices.ContainsFunc(needed, func(name string) bool { return strings.EqualFold(name, column) }) {
				continue
			}
			flaw := Flaw{Cause: t.causeOf(m, column, m.Kind == envelope.Update && !noNew), Table: c.Table, Column: column}
			if last, ok := t.Flaws[flaw]; !ok || m.Time.After(last) {
				t.Flaws[flaw] = m.Time
			}
		}
	}
}

func isUnknown(row []cdc.Value, i int) bool { return i < len(row) && row[i] == cdc.Value{} }

func (t *Tally) causeOf(m *envelope.Message, column string, onlyOld bool) Cause {
	cause := Absent
	if onlyOld {
		cause = NoOldValue
	}
	bare := strings.ReplaceAll(column, "_", "")
	_ = t.splitter.Each(m, func(before, after []envelope.Field) { // They have been read once.
		if onlyOld || m.Kind == envelope.Delete {
			after = before
		}
		for _, f := range after {
			if name := string(f.Name); strings.EqualFold(name, column) {
				cause = Unsure
			} else if cause == Absent && strings.EqualFold(name, bare) {
				cause = Renamed
			}
		}
	})
	return cause
}

// AddColumn takes a needed column's type, which may be one that the producer never writes so that it can be read.
// The precision is the n of BIT(n).
func (t *Tally) AddColumn(table cdc.Table, name, dataType string, precision int) {
	specimen, ok := map[string]struct {
		schema.Type
		json string
	}{
		"timestamp": {schema.Timestamp, `"2024-01-02 03:04:05"`}, "time": {schema.Time, `"03:04:05"`}, "bit": {schema.Bit, `1`},
	}[dataType]
	if !ok || t.format == envelope.Debezium { // Its settings decide, and only a message shows them.
		return
	}
	column := spelling.Column{Column: schema.Column{Type: specimen.Type}, Precision: precision}
	if len(column.Readings(nil, spelling.Written{Format: t.format, JSON: jx.Raw(specimen.json)})) == 0 {
		t.Flaws[Flaw{Cause: Unsure, Table: table, Column: name}] = time.Time{}
	}
}
