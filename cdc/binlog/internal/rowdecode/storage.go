package rowdecode

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// extent is the room that a value takes: either size bytes, or a length of prefix bytes and then that many.
type extent struct{ size, prefix int }

// storage is how a column lies in a row image.
type storage struct {
	typ byte
	extent
	// width is the bytes of a CHAR or BINARY, or the digits of a DECIMAL.
	width int
	// scale is the digits after the point in a DECIMAL or a time.
	scale int
}

const errOldTemporal unreadable = "the table has fractional seconds in MariaDB 5.3's format, which the binlog does not describe; ALTER TABLE ... FORCE converts it"

func storageOf(typ byte, meta uint16) (storage, error) {
	s := storage{typ: typ}
	high, low := int(meta>>8), int(meta&0xff)
	switch typ {
	case mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_YEAR:
		s.size = 1
	case mysql.MYSQL_TYPE_SHORT:
		s.size = 2
	case mysql.MYSQL_TYPE_INT24, mysql.MYSQL_TYPE_DATE, mysql.MYSQL_TYPE_TIME:
		s.size = 3
	case mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_FLOAT, mysql.MYSQL_TYPE_TIMESTAMP:
		s.size = 4
	case mysql.MYSQL_TYPE_LONGLONG, mysql.MYSQL_TYPE_DOUBLE, mysql.MYSQL_TYPE_DATETIME:
		s.size = 8
	case mysql.MYSQL_TYPE_TIME2:
		s.size, s.scale = 3+(low+1)/2, low
	case mysql.MYSQL_TYPE_TIMESTAMP2:
		s.size, s.scale = 4+(low+1)/2, low
	case mysql.MYSQL_TYPE_DATETIME2:
		s.size, s.scale = 5+(low+1)/2, low
	case mysql.MYSQL_TYPE_BIT:
		s.size = high + (low+7)/8
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		s.size, s.width, s.scale = decimalSize(high-low)+decimalSize(low), high, low
	case mysql.MYSQL_TYPE_VARCHAR:
		s.prefix = 1 + min(high, 1)
	case mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_VECTOR, mysql.MYSQL_TYPE_JSON:
		s.prefix = min(low, 4)
	case mysql.MYSQL_TYPE_STRING:
		return stringStorage(high, low), nil
	default:
		return s, unreadable(fmt.Sprintf("the table has a column of binlog type %d, which cannot be read (MariaDB's COMPRESSED columns are 140 and 141)", typ))
	}
	return s, nil
}

// stringStorage unpacks the metadata of CHAR, BINARY, ENUM and SET: the real
// type, with two more bits of the length inverted in it, and then the length.
func stringStorage(high, low int) storage {
	if typ := byte(high); typ == mysql.MYSQL_TYPE_ENUM || typ == mysql.MYSQL_TYPE_SET {
		return storage{typ: typ, extent: extent{size: low}}
	}
	width := low | (^high&0x30)<<4
	return storage{typ: mysql.MYSQL_TYPE_STRING, width: width, extent: extent{prefix: 1 + min(width>>8, 1)}}
}

func (s *storage) isOldTemporal() bool {
	return s.typ == mysql.MYSQL_TYPE_TIME || s.typ == mysql.MYSQL_TYPE_DATETIME || s.typ == mysql.MYSQL_TYPE_TIMESTAMP
}

// dataTypes has the types of the binlog that stand for only one of the catalog's.
var dataTypes = map[byte]string{
	mysql.MYSQL_TYPE_TINY: "tinyint", mysql.MYSQL_TYPE_SHORT: "smallint", mysql.MYSQL_TYPE_INT24: "mediumint",
	mysql.MYSQL_TYPE_LONG: "int", mysql.MYSQL_TYPE_LONGLONG: "bigint", mysql.MYSQL_TYPE_ENUM: "enum", mysql.MYSQL_TYPE_SET: "set",
}

// holds reports whether a column of the catalog would be logged this way.
func (s *storage) holds(c schema.Column) bool {
	if dataType, only := dataTypes[s.typ]; only {
		return c.DataType == dataType
	}
	switch s.typ {
	case mysql.MYSQL_TYPE_STRING:
		return c.DataType == "char" || c.DataType == "binary" && c.Length == s.width ||
			(c.DataType == "uuid" || c.DataType == "inet6") && s.width == 16 || c.DataType == "inet4" && s.width == 4
	case mysql.MYSQL_TYPE_VARCHAR:
		return c.DataType == "varchar" || c.DataType == "varbinary" || c.DataType == "vector" // MariaDB's
	case mysql.MYSQL_TYPE_BLOB:
		return strings.HasSuffix(c.DataType, "text") || strings.HasSuffix(c.DataType, "blob")
	case mysql.MYSQL_TYPE_FLOAT, mysql.MYSQL_TYPE_DOUBLE:
		return c.Type == s.schemaType()
	default:
		return c.Type == s.schemaType() && c.Scale == s.scale
	}
}

var integerSizes = map[string]int{"tinyint": 1, "smallint": 2, "mediumint": 3, "int": 4, "bigint": 8}

// widensTo reports whether a column that is logged this way keeps its values as a column of the catalog that is logged in another.
func (s *storage) widensTo(c schema.Column) bool {
	if s.typ == mysql.MYSQL_TYPE_VARCHAR {
		return (&storage{typ: mysql.MYSQL_TYPE_BLOB}).holds(c)
	}
	return s.schemaType() == schema.Integer && s.size < integerSizes[c.DataType]
}

// schemaTypes has Text for every string, whatever its character set. It leaves out the integers.
var schemaTypes = map[byte]schema.Type{
	mysql.MYSQL_TYPE_YEAR: schema.Year, mysql.MYSQL_TYPE_BIT: schema.Bit, mysql.MYSQL_TYPE_NEWDECIMAL: schema.Decimal,
	mysql.MYSQL_TYPE_FLOAT: schema.Float, mysql.MYSQL_TYPE_DOUBLE: schema.Double,
	mysql.MYSQL_TYPE_STRING: schema.Text, mysql.MYSQL_TYPE_VARCHAR: schema.Text, mysql.MYSQL_TYPE_BLOB: schema.Text,
	mysql.MYSQL_TYPE_ENUM: schema.Enum, mysql.MYSQL_TYPE_SET: schema.Set,
	mysql.MYSQL_TYPE_DATE: schema.Date, mysql.MYSQL_TYPE_TIME: schema.Time, mysql.MYSQL_TYPE_TIME2: schema.Time,
	mysql.MYSQL_TYPE_DATETIME: schema.DateTime, mysql.MYSQL_TYPE_DATETIME2: schema.DateTime,
	mysql.MYSQL_TYPE_TIMESTAMP: schema.Timestamp, mysql.MYSQL_TYPE_TIMESTAMP2: schema.Timestamp,
	mysql.MYSQL_TYPE_GEOMETRY: schema.Binary, mysql.MYSQL_TYPE_VECTOR: schema.Binary, mysql.MYSQL_TYPE_JSON: schema.JSON,
}

func (s *storage) schemaType() schema.Type { return cmp.Or(schemaTypes[s.typ], schema.Integer) }

// kindIn returns the kind of the column's values, given its character set.
func (s *storage) kindIn(charset string) cdc.Kind {
	if s.schemaType() == schema.Text && charset == "binary" {
		return cdc.Binary
	}
	return s.schemaType().Kind()
}
