// Package spelling turns a producer's JSON for a column into the value that the binlog would give.
//
// Some JSON can be read in several ways, depending on settings of the producer that
// a message does not show. Then every reading is given. Some has none that is sure to be right.
package spelling

import (
	"bytes"
	"slices"

	"github.com/go-faster/jx"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// Column is a column, with what else decides how producers write it.
type Column struct {
	schema.Column
	// Precision is the n of BIT(n) or DECIMAL(n, s).
	Precision int
	// Default is the catalog's text for it, if HasDefault.
	Default    string
	HasDefault bool
}

// Written is a column's JSON in one message.
type Written struct {
	Format envelope.Format
	JSON   jx.Raw
	Hint   envelope.Hint
}

// unavailable is what Debezium writes for a column that the binlog leaves out, as text and as bytes.
const unavailable = "__debezium_unavailable_value"

// Readings appends every value that the JSON may stand for, the likeliest first. It appends none if the value cannot be known.
func (c *Column) Readings(into []cdc.Value, w Written) []cdc.Value {
	r := reading{Column: c, Written: w, values: into, first: len(into)}
	r.gather()
	return r.values
}

// reading gathers the readings of one value.
type reading struct {
	*Column
	Written
	// text is the JSON, or if it is quoted the string.
	text   string
	quoted bool

	values []cdc.Value
	first  int
	// merged says that one producer, with one set of settings, writes several of the values alike.
	merged bool
}

func (r *reading) gather() {
	switch r.JSON.Type() {
	case jx.Null:
		r.null()
		return
	case jx.String:
		r.text, r.quoted = unquote(r.JSON), true
	default:
		r.text = string(r.JSON)
	}
	if r.text == unavailable || r.Hint.Altered {
		return
	}
	if r.read(); r.Format == envelope.Debezium && len(r.values) > r.first {
		r.standIns()
	}
}

func (r *reading) add(data string) { r.addValue(cdc.Value{Kind: r.Type.Kind(), Data: data}) }

func (r *reading) addValue(v cdc.Value) {
	if !slices.Contains(r.values[r.first:], v) {
		r.values = append(r.values, v)
	}
}

// addAlike adds a value that the producer writes just as it does the others.
func (r *reading) addAlike(v cdc.Value) {
	r.addValue(v)
	r.merged = len(r.values) > r.first+1
}

// giveUp drops the readings so far, since there may be another that cannot be known.
func (r *reading) giveUp() { r.values = r.values[:r.first] }

func (r *reading) read() {
	switch r.Type {
	case schema.Integer:
		r.integer()
	case schema.Year:
		r.year()
	case schema.Bit:
		r.bit()
	case schema.Decimal:
		r.decimal()
	case schema.Float, schema.Double:
		r.float()
	case schema.Text:
		r.characters()
	case schema.Enum:
		r.enum()
	case schema.Set:
		r.set()
	case schema.Binary:
		r.binary()
	case schema.Date, schema.DateTime, schema.Timestamp:
		r.date()
	case schema.Time:
		r.clock()
	case schema.JSON:
		r.document()
	}
}

func unquote(text jx.Raw) string {
	if inner := text[1:max(1, len(text)-1)]; bytes.IndexByte(inner, '\\') < 0 {
		return string(inner)
	}
	s, _ := jx.DecodeBytes(text).Str() // The envelope has found it whole.
	return s
}
