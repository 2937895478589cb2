package schema

import (
	"encoding/hex"
	"fmt"
	"math"
	"strconv"

	"github.com/rebuilder/rebuilder/cdc"
)

// cell receives one column from the driver, and appends its text to the row's.
type cell struct {
	typ  Type
	text *[]byte
	kind cdc.Kind
	end  int
}

// Scan implements sql.Scanner.
func (c *cell) Scan(src any) error {
	text := *c.text
	c.kind = c.typ.Kind()
	switch v := src.(type) {
	case nil:
		c.kind = cdc.Null
	case int64:
		text = strconv.AppendInt(text, v, 10)
	case uint64:
		text = strconv.AppendUint(text, v, 10)
	case float32:
		text = AppendFloat(text, float64(v), 32)
	case float64:
		text = AppendFloat(text, v, 64)
	case []byte:
		text = c.appendBytes(text, v)
	default:
		return fmt.Errorf("the driver returned a %T; open the pool with schema.Open", src)
	}
	*c.text, c.end = text, len(text)
	return nil
}

func (c *cell) appendBytes(text, v []byte) []byte {
	switch c.typ {
	case Bit:
		var n uint64
		for _, b := range v {
			n = n<<8 | uint64(b)
		}
		return strconv.AppendUint(text, n, 10)
	case Decimal:
		for len(v) > 1 && v[0] == '0' && v[1] != '.' { // ZEROFILL
			v = v[1:]
		}
	}
	return append(text, v...)
}

// AppendFloat appends a FLOAT (32 bits) or DOUBLE (64) as a [cdc.Number].
func AppendFloat(text []byte, f float64, bits int) []byte {
	if size := math.Abs(f); size == 0 || size >= 1e-6 && size < 1e21 {
		return strconv.AppendFloat(text, f, 'f', -1, bits)
	}
	text = strconv.AppendFloat(text, f, 'e', -1, bits)
	if n := len(text); n > 3 && text[n-3] == '-' && text[n-2] == '0' { // e-07 is e-7
		text = append(text[:n-2], text[n-1])
	}
	return text
}

// AppendUUID appends 16 bytes as a UUID is written, without allocating.
func AppendUUID(text []byte, id [16]byte) []byte {
	start := 0
	for _, end := range [...]int{4, 6, 8, 10} {
		text, start = append(hex.AppendEncode(text, id[start:end]), '-'), end
	}
	return hex.AppendEncode(text, id[start:])
}
