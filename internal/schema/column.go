// Package schema reads MySQL's catalog, and reads query results as [cdc.Value]s.
package schema

import (
	"strconv"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
)

// Type groups the MySQL types whose values are written alike.
type Type uint8

// The types of column.
const (
	Integer Type = iota
	Year
	Bit
	Decimal
	Float
	Double
	// Text includes MariaDB's UUID, INET4 and INET6.
	Text
	Enum
	Set
	Date
	Time
	DateTime
	Timestamp
	// Binary includes geometry and VECTOR.
	Binary
	// JSON includes MariaDB's LONGTEXT with a json_valid check.
	JSON
)

// String returns the type's name for a message.
func (t Type) String() string {
	return [...]string{
		"integer", "YEAR", "BIT", "DECIMAL", "FLOAT", "DOUBLE", "text", "ENUM", "SET",
		"DATE", "TIME", "DATETIME", "TIMESTAMP", "binary", "JSON",
	}[t]
}

// Kind returns the kind of the type's values other than NULL.
func (t Type) Kind() cdc.Kind {
	switch t {
	case Integer, Year, Bit, Float, Double:
		return cdc.Number
	case Binary:
		return cdc.Binary
	case JSON:
		return cdc.JSON
	default:
		return cdc.Text
	}
}

var types = map[string]Type{
	"tinyint": Integer, "smallint": Integer, "mediumint": Integer, "int": Integer, "bigint": Integer,
	"year": Year, "bit": Bit, "decimal": Decimal, "float": Float, "double": Double,
	"char": Text, "varchar": Text, "tinytext": Text, "text": Text, "mediumtext": Text, "longtext": Text, "uuid": Text, "inet4": Text, "inet6": Text,
	"enum": Enum, "set": Set, "date": Date, "time": Time, "datetime": DateTime, "timestamp": Timestamp, "json": JSON,
}

// typeOf classifies a type by its lower-case name. What it does not know is Binary.
func typeOf(dataType string) Type {
	if t, known := types[dataType]; known {
		return t
	}
	return Binary
}

// Column describes a column of a table or of a result.
type Column struct {
	Name string
	Type Type
	// DataType is the server's name for the type, in lower case: "mediumint", "varchar", "uuid".
	DataType string
	Unsigned bool
	// Charset and Collation are empty for a type that has none.
	Charset, Collation string
	// Length is the n of BINARY(n), and 0 for any other type. Scale is the number
	// of digits after the point in a DECIMAL or a time.
	Length, Scale int
	// Zerofill is the number of characters to which a SELECT pads a ZEROFILL integer or DECIMAL, and otherwise 0.
	Zerofill int
	// Char32 says that it is a CHAR(32) or VARCHAR(32), which may hold a UUID's hex digits.
	Char32 bool
	// Labels are the members of an ENUM or SET, in order.
	Labels []string
	// DoubtfulLabels indexes the Labels in which "?" may stand for a character
	// that MySQL 8's catalog cannot show, such as an emoji; see [FindLabel]. Since
	// its values cannot be listed, the Type of a column that has any is Text.
	DoubtfulLabels      []int
	Nullable, Generated bool
	// Shape is set for text that stands in for a column, as a part of the table's name does. It is a regular expression for its values.
	Shape string
}

// CaseInsensitive reports whether comparing with the column ignores case.
func (c Column) CaseInsensitive() bool {
	return strings.HasSuffix(c.Collation, "_ci") || c.DataType == "uuid" || c.DataType == "inet6"
}

// Arg returns the parameter for which "column = ?" finds v, and can use an index.
// The column's collation may find other values too.
func (c Column) Arg(v cdc.Value) any {
	if v.Kind == cdc.Null || v.Kind == cdc.Absent {
		return nil
	}
	switch c.Type {
	case Integer, Year, Bit:
		return integerArg(v.Data)
	case Float:
		return floatArg(v.Data, 32)
	case Double:
		return floatArg(v.Data, 64)
	case Binary:
		return []byte(v.Data)
	default:
		return v.Data
	}
}

// integerArg returns NULL, which equals nothing, for text that no integer column can hold.
func integerArg(text string) any {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return n
	}
	return nil
}

func floatArg(text string, bits int) any {
	if f, err := strconv.ParseFloat(text, bits); err == nil {
		return f
	}
	return nil
}
