package message

import (
	"slices"
	"strconv"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
)

// tablePart is how a table begins a key, and the member "source".
type tablePart struct {
	table       cdc.Table
	key, source []byte
}

func (p *tablePart) set(t cdc.Table) {
	if p.key != nil && p.table == t {
		return
	}
	p.table = t
	p.key = appendString(append(appendString(append(p.key[:0], '['), t.Database), ','), t.Name)
	p.source = appendString(append(p.source[:0], `,"source":{"db":`...), t.Database)
	p.source = appendString(append(p.source, `,"table":`...), t.Name)
}

// sourcePart is the rest of "source", and the time of publishing after it.
type sourcePart struct {
	origin cdc.Origin
	now    time.Time
	json   []byte
	// file is where the server and the file end in json.
	file int
}

func (p *sourcePart) set(o cdc.Origin, now time.Time) {
	if p.json != nil && p.origin == o && p.now.Equal(now) {
		return
	}
	if o.Server != p.origin.Server || o.File != p.origin.File {
		p.json = appendOptional(appendOptional(p.json[:0], `,"server":`, o.Server), `,"file":`, o.File)
		p.file = len(p.json)
	}
	text := p.json[:p.file]
	if o.Offset != 0 {
		text = strconv.AppendUint(append(text, `,"pos":`...), o.Offset, 10)
	}
	text = appendOptional(text, `,"gtid":`, o.GTID)
	if o.Exact {
		text = append(text, `,"exact":true`...)
	}
	if !o.Time.IsZero() {
		text = strconv.AppendInt(append(text, `,"ts_ms":`...), o.Time.UnixMilli(), 10)
		text = strconv.AppendInt(append(text, `,"ts_ns":`...), o.Time.UnixNano(), 10)
	}
	p.origin, p.now, p.json = o, now, strconv.AppendInt(append(text, `},"ts_ms":`...), now.UnixMilli(), 10)
}

// namesPart is a member that lists names. It is left out for a nil list, which differs from an empty one.
type namesPart struct {
	names []string
	json  []byte
}

func (p *namesPart) set(label string, names []string) (differs bool) {
	if (names == nil) == (len(p.json) == 0) && slices.Equal(p.names, names) {
		return false
	}
	if p.names, p.json = append(p.names[:0], names...), p.json[:0]; names != nil {
		p.json = appendNames(append(p.json, label...), names)
	}
	return true
}

// shapePart is what follows from the names of a change's columns and primary key.
type shapePart struct {
	columns, primaryKey namesPart
	keyColumns          []int
	// labels has ,"name": for each column, which begins at starts[column].
	labels []byte
	starts []int
}

func (p *shapePart) set(c *cdc.Change) {
	otherColumns, otherKey := p.columns.set(`,"columns":`, c.Columns), p.primaryKey.set(`,"pk":`, c.PrimaryKey)
	if !otherColumns && !otherKey {
		return
	}
	p.keyColumns, p.labels, p.starts = p.keyColumns[:0], p.labels[:0], append(p.starts[:0], 0)
	for _, name := range c.PrimaryKey {
		p.keyColumns = append(p.keyColumns, c.Index(name))
	}
	for _, name := range c.Columns {
		p.labels = append(appendString(append(p.labels, ','), name), ':')
		p.starts = append(p.starts, len(p.labels))
	}
}

func (p *shapePart) label(column int) []byte { return p.labels[p.starts[column]:p.starts[column+1]] }

func appendOptional(to []byte, label, text string) []byte {
	if text == "" {
		return to
	}
	return appendString(append(to, label...), text)
}

func appendNames(to []byte, names []string) []byte {
	to = append(to, '[')
	for i, name := range names {
		if i > 0 {
			to = append(to, ',')
		}
		to = appendString(to, name)
	}
	return append(to, ']')
}
