package spelling

import (
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// mayBeDefault reports whether a value may be the column's default. Where the catalog's text does not say for sure, it may.
func (c *Column) mayBeDefault(v cdc.Value) bool {
	switch c.Type {
	case schema.Integer, schema.Year, schema.Decimal:
		number, ok := parseDecimal(c.Default)
		text, _ := number.text(c.Scale)
		return !ok || text == v.Data
	case schema.Text, schema.Enum, schema.Set:
		return c.Default == v.Data || strings.ContainsAny(c.Default, `\'?(`)
	case schema.Date, schema.DateTime, schema.Time:
		return c.Default == v.Data
	case schema.Timestamp: // The default is in some zone's time.
		return len(c.Default) == len(v.Data) && strings.HasPrefix(c.Default, v.Data[:len("20")]) && c.Default[len(c.Default)-2:] == v.Data[len(v.Data)-2:]
	default:
		return true
	}
}
