package statement

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/rebuilder/rebuilder/internal/sqltext"
)

// dataType is a column's type, in one spelling.
type dataType struct {
	// base is the catalog's name for it, or "" if the type cannot be known.
	base string
	// size and scale are the numbers in parentheses.
	size, scale              int
	unsigned, zerofill, json bool
	// padded says that a CHAR which the statement converts to this type keeps its padding.
	padded    bool
	members   []string
	collation string
	widest    int // the bytes of a character
}

// doubtfulMember stands for text in a member of an ENUM or SET that cannot be known. It is not UTF-8.
const doubtfulMember = "\xff"

var aliases = map[string]string{
	"bool": "tinyint", "boolean": "tinyint", "int1": "tinyint", "int2": "smallint", "int3": "mediumint", "middleint": "mediumint",
	"integer": "int", "int4": "int", "int8": "bigint", "serial": "bigint", "numeric": "decimal", "dec": "decimal", "fixed": "decimal",
	"float4": "float", "float8": "double", "real": "double", "character": "char", "nchar": "char", "nvarchar": "varchar",
	"varcharacter": "varchar", "long": "mediumtext", "geomcollection": "geometrycollection",
}

func (g grammar) dataType(c *clause) dataType {
	written := c.word()
	t := dataType{base: cmp.Or(aliases[written], written), unsigned: written == "serial", padded: g.session.sqlMode&modePadChar != 0}
	switch {
	case written == "real" && g.session.sqlMode&modeRealAsFloat != 0:
		t.base = "float"
	case written == "long" && c.accept("VARBINARY"):
		t.base = "mediumblob"
	case t.base == "char" && c.accept("VARYING", "VARCHAR"):
		t.base = "varchar"
	case written == "long":
		c.accept("VARCHAR")
	case written == "double":
		c.accept("PRECISION")
	}
	list := c.group()
	if !g.readArguments(&t, list.split()) || g.session.sqlMode&(modeOracle|modeMaxDB) != 0 { // these give types other meanings
		t.base = ""
	}
	return t
}

func (g grammar) readArguments(t *dataType, arguments []clause) bool {
	if t.base == "enum" || t.base == "set" {
		for _, member := range arguments {
			t.members = append(t.members, g.member(member))
		}
		return true
	}
	numbers := []*int{&t.size, &t.scale}
	for i, argument := range arguments {
		n, err := strconv.Atoi(argument.word())
		if err != nil || len(argument) > 0 || i >= len(numbers) {
			return false
		}
		*numbers[i] = n
	}
	switch {
	case len(arguments) == 0:
		t.size = map[string]int{"char": 1, "binary": 1, "bit": 1, "year": 4, "decimal": 10}[t.base]
	case len(arguments) == 1 && t.base == "float":
		const singlePrecision = 24
		if t.size > singlePrecision {
			t.base = "double"
		}
		t.size = 0
	}
	return true
}

// member returns the text of a member of an ENUM or SET, or doubtfulMember.
func (g grammar) member(c clause) string {
	if len(c) != 1 || c[0].Kind != sqltext.String {
		return doubtfulMember
	}
	quote, text := string(c[0].Text[:1]), string(c[0].Text[1:len(c[0].Text)-1])
	escapes := []string{quote + quote, quote}
	if g.session.sqlMode&modeNoBackslashEscapes == 0 {
		escapes = append(escapes, `\\`, `\`, `\'`, "'", `\"`, `"`, `\n`, "\n", `\r`, "\r", `\`, doubtfulMember)
	}
	const lastOfUTF8MB3 = 0xffff
	if strings.ContainsFunc(text, func(r rune) bool {
		return r > 0x7f && g.literals != "utf8mb4" && (g.literals != "utf8mb3" || r > lastOfUTF8MB3)
	}) {
		return doubtfulMember
	}
	return strings.TrimRight(strings.NewReplacer(escapes...).Replace(text), " ")
}

// integers and texts are in order of size. A BLOB holds as many bytes as its TEXT.
var (
	integers      = []string{"tinyint", "smallint", "mediumint", "int", "bigint"}
	integerDigits = []int{3, 5, 8, 10, 20}
	texts         = []string{"tinytext", "text", "mediumtext", "longtext"}
	blobs         = []string{"tinyblob", "blob", "mediumblob", "longblob"}
)

func (t *dataType) isText() bool {
	return slices.Contains(texts, t.base) || slices.Contains([]string{"char", "varchar", "enum", "set"}, t.base)
}

// settle drops a display width that shows nowhere, and gives up on a type that the server replaces with one of its choice.
func (t *dataType) settle() {
	const longestVarchar = 65532
	integer := slices.Index(integers, t.base)
	switch {
	case integer >= 0 && t.zerofill:
		t.size = cmp.Or(t.size, integerDigits[integer])
	case integer >= 0:
		t.size = 0
	case t.isText() && t.collation == "",
		(t.base == "text" || t.base == "blob") && t.size > 0,
		(t.base == "varchar" || t.base == "varbinary") && t.size*max(t.widest, 1) > longestVarchar:
		t.base = ""
	}
}

func (t *dataType) equals(next dataType) bool { return t.fits(next) && next.fits(*t) }

// fits reports whether next holds every value of the type, and shows it alike.
func (t *dataType) fits(next dataType) bool {
	if t.base == "" || t.collation != next.collation || t.json != next.json || t.scale != next.scale ||
		t.zerofill != next.zerofill || t.zerofill && t.size != next.size {
		return false
	}
	if from, to := slices.Index(integers, t.base), slices.Index(integers, next.base); from >= 0 {
		return from <= to && t.unsigned == next.unsigned || from < to && t.unsigned
	}
	if t.base == "char" && next.base != "char" && !next.padded {
		varying := *t
		varying.base = "varchar"
		return varying.fits(next)
	}
	if t.base != next.base {
		return t.fitsLarge(next, "varchar", texts) || t.fitsLarge(next, "varbinary", blobs)
	}
	switch t.base {
	case "enum", "set":
		return len(t.members) <= len(next.members) && slices.Equal(t.members, next.members[:len(t.members)]) &&
			!slices.ContainsFunc(t.members, func(m string) bool { return strings.Contains(m, doubtfulMember) })
	case "char", "varchar", "varbinary", "decimal":
		return t.size <= next.size && t.unsigned == next.unsigned
	}
	return t.size == next.size && t.unsigned == next.unsigned
}

// fitsLarge reports whether next is a TEXT or a BLOB that holds a smaller one, or the varying type of its family.
func (t *dataType) fitsLarge(next dataType, varying string, family []string) bool {
	from, to := slices.Index(family, t.base), slices.Index(family, next.base)
	if t.base == varying {
		return to >= 0 && int64(t.size*max(t.widest, 1)) < int64(1)<<(8*(to+1))
	}
	return from >= 0 && from < to
}
