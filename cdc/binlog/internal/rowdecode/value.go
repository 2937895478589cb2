package rowdecode

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// errNoValue makes one value [cdc.Absent].
var errNoValue = errors.New("the value cannot be decoded")

// appendValue appends the text that a SELECT gives for a column's stored bytes.
func (c *column) appendValue(ctx context.Context, text, data []byte, e *replication.RowsEvent) ([]byte, error) {
	switch c.typ {
	case mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_SHORT, mysql.MYSQL_TYPE_INT24, mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_LONGLONG:
		if c.signUnknown && int8(data[len(data)-1]) < 0 {
			return nil, errNoValue
		}
		return appendInteger(text, data, c.unsigned), nil
	case mysql.MYSQL_TYPE_STRING:
		if c.kind == cdc.Binary || c.isMariaDBBinary() {
			return c.appendPadded(text, data), nil
		}
		return c.charset.appendUTF8(ctx, text, data)
	case mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_VECTOR:
		return c.charset.appendUTF8(ctx, text, data)
	case mysql.MYSQL_TYPE_BIT:
		return strconv.AppendUint(text, mysql.BFixedLengthInt(data), 10), nil
	case mysql.MYSQL_TYPE_FLOAT:
		return schema.AppendFloat(text, float64(math.Float32frombits(binary.LittleEndian.Uint32(data))), 32), nil
	case mysql.MYSQL_TYPE_DOUBLE:
		return schema.AppendFloat(text, math.Float64frombits(binary.LittleEndian.Uint64(data)), 64), nil
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		return appendDecimal(text, data, c.width, c.scale), nil
	case mysql.MYSQL_TYPE_ENUM:
		return c.labels.appendEnum(ctx, text, mysql.FixedLengthInt(data))
	case mysql.MYSQL_TYPE_SET:
		return c.labels.appendSet(ctx, text, mysql.FixedLengthInt(data))
	case mysql.MYSQL_TYPE_JSON:
		return appendJSON(text, data, e)
	default:
		return c.appendTemporal(text, data), nil
	}
}

func appendInteger(text, data []byte, unsigned bool) []byte {
	n := mysql.FixedLengthInt(data)
	if unsigned {
		return strconv.AppendUint(text, n, 10)
	}
	spare := 64 - 8*len(data)
	return strconv.AppendInt(text, int64(n<<spare)>>spare, 10)
}

// appendPadded restores the zero bytes that the binlog drops from the end of a BINARY(n).
func (c *column) appendPadded(text, data []byte) []byte {
	if c.kind == cdc.Binary {
		return append(append(text, data...), make([]byte, max(c.width-len(data), 0))...)
	}
	var padded [16]byte
	copy(padded[:], data)
	return appendMariaDBBinary(text, c.dataType, padded)
}

// appendJSON has go-mysql decode MySQL's binary JSON, which it does only as part
// of an event: here a copy of e, for its options, that holds this one value.
func appendJSON(text, data []byte, e *replication.RowsEvent) ([]byte, error) {
	if len(data) == 0 { // what a lenient SQL mode stores in place of NULL
		return append(text, "null"...), nil
	}
	one := *e
	one.Table = &replication.TableMapEvent{ColumnCount: 1, ColumnType: []byte{mysql.MYSQL_TYPE_JSON}, ColumnMeta: []uint16{4}}
	one.ColumnCount, one.ColumnBitmap1, one.ColumnBitmap2 = 1, []byte{1}, []byte{0}
	image := make([]byte, 1, len(data)+6) // starts with a bitmap of no NULLs
	image = append(binary.LittleEndian.AppendUint32(image, uint32(len(data))), data...)
	if isPartial(e) {
		image = append(image, 0) // the empty after image has no edits
	}
	if one.DecodeData(0, image) != nil {
		return nil, errNoValue
	}
	document, ok := one.Rows[0][0].(string)
	if !ok {
		return nil, errNoValue
	}
	return append(text, document...), nil
}
