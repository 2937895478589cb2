package spelling

import (
	"encoding/base64"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/go-faster/jx"

	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/internal/schema"
)

func (r *reading) integer() {
	switch {
	case r.JSON.Type() == jx.Bool:
		r.boolean()
	case r.quoted && r.Format == envelope.Debezium && r.DataType == "bigint" && r.Unsigned && r.Hint.Type != "string":
		if n, ok := unscaled(r.text); ok {
			r.addInteger(n.String())
		}
	default:
		r.addInteger(r.text)
	}
}

func (r *reading) boolean() {
	if r.text == "true" {
		r.add("1")
	} else {
		r.add("0")
	}
}

// addInteger takes a negative number in an unsigned column for one that has wrapped round.
func (r *reading) addInteger(text string) {
	if _, err := strconv.ParseUint(text, 10, 64); err == nil {
		if len(text) > 1 && text[0] == '0' {
			text = strings.TrimLeft(text[:len(text)-1], "0") + text[len(text)-1:]
		}
		r.add(text)
		return
	}
	switch n, err := strconv.ParseInt(text, 10, 64); {
	case err != nil:
	case r.Unsigned:
		r.add(strconv.FormatUint(uint64(n)&r.largestUnsigned(), 10))
	default:
		r.add(strconv.FormatInt(n, 10))
	}
}

func (c *Column) largestUnsigned() uint64 {
	switch c.DataType {
	case "tinyint":
		return 1<<8 - 1
	case "smallint":
		return 1<<16 - 1
	case "mediumint":
		return 1<<24 - 1
	case "int":
		return 1<<32 - 1
	}
	return 1<<64 - 1
}

// year knows that 0000 is stored as the year before 1901.
func (r *reading) year() {
	switch n, err := strconv.ParseUint(r.text, 10, 16); {
	case err != nil:
	case n == 0 || n == 1900:
		r.add("0")
	default:
		r.add(strconv.FormatUint(n, 10))
	}
}

// maxwellBits is the widest BIT that Maxwell does not garble.
const maxwellBits = 32

func (r *reading) bit() {
	switch {
	case r.JSON.Type() == jx.Bool:
		r.boolean()
	case r.Format == envelope.Debezium:
		if data, err := base64.StdEncoding.DecodeString(r.text); err == nil && r.quoted && len(data) <= 8 {
			slices.Reverse(data)
			r.add(new(big.Int).SetBytes(data).String())
		}
	case r.Format == envelope.Canal:
		if n, err := strconv.ParseUint(r.text, 10, 64); err == nil {
			r.add(strconv.FormatUint(n, 10))
		}
	case r.Precision <= maxwellBits:
		if n, err := strconv.ParseInt(r.text, 10, 64); err == nil {
			r.add(strconv.FormatUint(uint64(uint32(n)), 10))
		}
	}
}

// float is the one place where a number is read as one: the column holds nothing more exact.
func (r *reading) float() {
	bits := 64
	if r.Type == schema.Float {
		bits = 32
	}
	if f, err := strconv.ParseFloat(r.text, bits); err == nil && f-f == 0 {
		r.add(string(schema.AppendFloat(nil, f, bits)))
	}
}

func (r *reading) decimal() {
	isBytes := r.Hint.Type == "bytes"
	if r.Format == envelope.Debezium && r.quoted && (isBytes || r.Hint.Type == "") {
		if n, ok := unscaled(r.text); ok {
			r.addDecimal(decimal{negative: n.Sign() < 0, digits: n.Abs(n).String(), exponent: -r.Scale})
		}
	}
	d, ok := parseDecimal(r.text)
	switch {
	case !ok || r.quoted && isBytes:
	case r.Format == envelope.Debezium && !r.quoted && !isBytes && !d.survivesDouble(r.Scale) && (r.Hint.Type != "" || mayBeDouble(r.text)):
	default:
		r.addDecimal(d)
	}
}

// addDecimal passes over a number that the column cannot hold.
func (r *reading) addDecimal(d decimal) {
	if text, ok := d.text(r.Scale); ok && d.width(r.Scale) <= r.Precision {
		r.add(text)
	}
}

// unscaled reads the base64 of a big-endian integer with a sign.
func unscaled(text string) (*big.Int, bool) {
	const longest = 64
	if len(text) > longest {
		return nil, false
	}
	data, err := base64.StdEncoding.Strict().DecodeString(text)
	if err != nil || len(data) == 0 {
		return nil, false
	}
	n := new(big.Int).SetBytes(data)
	if data[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
	}
	return n, true
}
