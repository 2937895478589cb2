package spelling

import (
	"bytes"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// MayHide reports whether the column may have changed although its JSON, as given, has not.
// Canal lists no old value for such a change, since it compares the texts.
func (c *Column) MayHide(w Written) bool {
	if c.isPlain(w) {
		return false
	}
	var room [4]cdc.Value
	r := reading{Column: c, Written: w, values: room[:0]}
	r.gather()
	return r.merged || len(r.values) == 0
}

// isPlain finds JSON that stands for only one value, without the cost of spelling it. It is asked about most columns of every update.
func (c *Column) isPlain(w Written) bool {
	switch {
	case w.JSON[0] == 'n':
		return c.Nullable && !c.isDate() && c.Type != schema.Time && c.DataType != "enum"
	case w.Hint.Altered:
		return false
	case c.isDate():
		return c.isPlainDate(w)
	case w.Format == envelope.Debezium && c.Nullable && c.HasDefault:
		return false
	}
	switch c.Type {
	case schema.Time:
		return w.Format == envelope.Canal
	case schema.Bit:
		return w.Format != envelope.Maxwell || c.Precision <= maxwellBits
	case schema.Decimal:
		return w.Format != envelope.Debezium || w.JSON[0] == '"' || c.Precision <= doubleDigits
	case schema.Text:
		return c.Labels == nil && (c.isUTF8() || !slices.ContainsFunc(w.JSON, func(b byte) bool { return b >= utf8.RuneSelf || b == '\\' }))
	}
	return true
}

func (c *Column) isPlainDate(w Written) bool {
	text := bytes.Trim(w.JSON, `"`)
	switch {
	case w.Format == envelope.Canal:
		return c.Type != schema.Timestamp || !mayRepeat(text)
	case w.Format == envelope.Maxwell:
		return !bytes.HasPrefix(text, []byte("1582"))
	case c.hasFixedDate():
		return false
	case len(text) < len(w.JSON):
		return !bytes.HasPrefix(text, []byte("1970")) && !bytes.HasPrefix(text, []byte("2001"))
	}
	n, err := strconv.ParseInt(string(text), 10, 64)
	return err == nil && n != 0 && !isIn2001(n) && (c.Scale <= 3 || n >= (lastDay+1)*daySeconds*1000)
}

// mayRepeat reports whether a local time is in one of the hours in which some zone sets its clocks back.
func mayRepeat(text []byte) bool {
	_, clock, _ := bytes.Cut(text, []byte(" "))
	return (string(clock) < "04" || string(clock) >= "22") && !bytes.HasPrefix(text, []byte("0000"))
}

// isIn2001 reports whether a count from 1970 ends in that year, in any of Debezium's units.
func isIn2001(n int64) bool {
	const first, last, day = 11323, 11687, 24 * time.Hour
	for _, perDay := range [...]time.Duration{1, day / time.Millisecond, day / time.Microsecond, day} {
		if days := n / int64(perDay); days >= first && days <= last {
			return true
		}
	}
	return false
}
