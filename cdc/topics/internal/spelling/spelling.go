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
	switch w.JSON.Type() {
	case jx.Null:
		r.null()
	case jx.String:
		if r.text, r.quoted = unquote(w.JSON), true; r.text != unavailable {
			r.read()
		}
	default:
		r.text = string(w.JSON)
		r.read()
	}
	if w.Format == envelope.Debezium && len(r.values) > r.first {
		r.standIns()
	}
	return r.values
}

// MayHide reports whether the column may have changed although its JSON, as given, has not.
func (c *Column) MayHide(w Written) bool {
	if w.Format == envelope.Canal { // It compares the values before it spells them.
		return false
	}
	switch isNull := w.JSON.Type() == jx.Null; {
	case isNull:
		return c.isDate() || c.Type == schema.Time && w.Format == envelope.Debezium || c.Type == schema.Enum && w.Format == envelope.Maxwell
	case w.Format == envelope.Maxwell:
		return c.Type == schema.Time || c.Type == schema.Bit && c.Precision > maxwellBits
	case !c.isDate() && !(c.Nullable && c.HasDefault) && c.Type != schema.Decimal && c.Type != schema.Time:
		return false
	}
	var room [4]cdc.Value
	readings := c.Readings(room[:0], w)
	return len(readings) == 0 || slices.ContainsFunc(readings, func(v cdc.Value) bool { return v.Kind == cdc.Null || c.isDate() && v.Data == c.zeroDate() })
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
}

func (r *reading) add(data string) { r.addValue(cdc.Value{Kind: r.Type.Kind(), Data: data}) }

func (r *reading) addValue(v cdc.Value) {
	if !slices.Contains(r.values[r.first:], v) {
		r.values = append(r.values, v)
	}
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

func (r *reading) null() {
	if slices.Contains([]string{"Time", "IsoTime", "NanoTimestamp"}, r.Hint.Name) { // These have null for what they cannot hold.
		return
	}
	if r.Nullable || !r.isDate() && r.Type != schema.Enum || r.Format == envelope.Canal {
		r.addValue(cdc.Value{Kind: cdc.Null})
	}
	switch {
	case r.isDate() && r.Format != envelope.Canal:
		r.add(r.zeroDate())
	case r.Type == schema.Enum && r.Format == envelope.Maxwell:
		r.add("")
	}
}

// standIns adds what Debezium may have put this value in the place of: NULL becomes the
// column's default, and so does a zero date, or else 1970.
func (r *reading) standIns() {
	if r.JSON.Type() == jx.Null {
		return
	}
	isDefault := r.HasDefault && slices.ContainsFunc(r.values[r.first:], r.mayBeDefault)
	isEpoch := r.isDate() && (r.HasDefault || !r.Nullable) && slices.ContainsFunc(r.values[r.first:], isEpoch)
	if r.isDate() && (isDefault || isEpoch) {
		r.add(r.zeroDate())
	}
	if r.Nullable && (isDefault || isEpoch) {
		r.addValue(cdc.Value{Kind: cdc.Null})
	}
}

func unquote(text jx.Raw) string {
	if inner := text[1:max(1, len(text)-1)]; bytes.IndexByte(inner, '\\') < 0 {
		return string(inner)
	}
	s, _ := jx.DecodeBytes(text).Str() // The envelope has found it whole.
	return s
}
