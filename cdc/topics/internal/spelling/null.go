package spelling

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// MayBeWrittenNull reports whether Maxwell may write null for some value of the column.
func (c *Column) MayBeWrittenNull() bool { return c.Nullable || c.isDate() || c.DataType == "enum" }

func (r *reading) null() {
	if r.dropsValues() {
		return
	}
	if r.Nullable {
		r.addValue(cdc.Value{Kind: cdc.Null})
	}
	switch {
	case r.isDate() && r.Format != envelope.Canal:
		r.addAlike(cdc.Value{Kind: cdc.Text, Data: r.zeroDate()})
	case r.DataType == "enum" && r.Format == envelope.Maxwell:
		r.addAlike(cdc.Value{Kind: cdc.Text})
	case r.Type == schema.JSON && r.Format == envelope.Maxwell:
		r.addValue(cdc.Value{Kind: cdc.JSON, Data: "null"}) // It tells the two apart when it compares.
	case r.Type == schema.Time && r.Format == envelope.Debezium && r.Hint.Name == "":
		r.merged = true // Its mode may be one that drops values.
	}
}

// dropsValues reports whether Debezium takes for NULL what its type for the column cannot hold.
func (w *Written) dropsValues() bool {
	return w.Hint.Name == "Time" || w.Hint.Name == "IsoTime" || w.Hint.Name == "NanoTimestamp"
}

// standIns adds what Debezium may have put this value in the place of: NULL becomes the
// column's default, and so does a zero date, or else 1970.
func (r *reading) standIns() {
	if !r.Nullable && !r.isDate() && r.Type != schema.Time {
		return
	}
	isDefault := r.HasDefault && slices.ContainsFunc(r.values[r.first:], r.mayBeDefault)
	if !isDefault && (!r.isDate() || r.Nullable && !r.HasDefault || !slices.ContainsFunc(r.values[r.first:], isEpoch)) {
		return
	}
	if r.isDate() {
		r.addAlike(cdc.Value{Kind: cdc.Text, Data: r.zeroDate()})
	}
	if r.Nullable {
		r.addAlike(cdc.Value{Kind: cdc.Null})
	}
	if r.dropsValues() {
		r.giveUp()
	}
}

// mayBeDefault reports whether a value may be the column's default. Where the catalog's text does not say for sure, it may.
func (c *Column) mayBeDefault(v cdc.Value) bool {
	switch c.Type {
	case schema.Integer, schema.Year, schema.Decimal:
		number, ok := parseDecimal(c.Default)
		text, _ := number.text(c.Scale)
		return !ok || text == v.Data
	case schema.Bit:
		n, err := strconv.ParseUint(strings.Trim(c.Default, "b'"), 2, 64)
		return err != nil || c.Precision > 8 || strconv.FormatUint(n, 10) == v.Data // A wider default may have its bytes in another order.
	case schema.Text, schema.Enum, schema.Set:
		return c.Default == v.Data || strings.ContainsAny(c.Default, `\'?(`)
	case schema.Date, schema.DateTime, schema.Time:
		return c.Default == v.Data
	case schema.Timestamp:
		return c.hasFixedDate() && mayBeInOtherZone(c.Default, v.Data)
	default:
		return true
	}
}

// hasFixedDate reports whether the default of a date is one, and not an expression or the zero date.
func (c *Column) hasFixedDate() bool {
	return c.Default != "" && c.Default[0] <= '9' && !strings.HasPrefix(c.Default, "0000")
}

// mayBeInOtherZone reports whether the clocks of two zones can show these times at once.
func mayBeInOtherZone(a, b string) bool {
	here, err := time.Parse(time.DateTime, a)
	there, _ := time.Parse(time.DateTime, b)
	apart := here.Sub(there).Abs()
	return err != nil || apart <= 26*time.Hour && apart%(15*time.Minute) == 0
}
