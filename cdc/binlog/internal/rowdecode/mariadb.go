package rowdecode

import (
	"net/netip"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/rebuilder/rebuilder/internal/schema"
)

// isMariaDBBinary picks the types that are logged as BINARY(n) and selected as text.
func (c *column) isMariaDBBinary() bool {
	return c.dataType == "uuid" || c.dataType == "inet6" || c.dataType == "inet4"
}

func appendMariaDBBinary(text []byte, dataType string, data [16]byte) []byte {
	switch dataType {
	case "uuid":
		return schema.AppendUUID(text, data)
	case "inet6":
		return appendINET6(text, data)
	default:
		return netip.AddrFrom4([4]byte(data[:4])).AppendTo(text)
	}
}

// appendINET6 differs from netip, as MariaDB does: it shortens even a single
// zero group, and writes ::a.b.c.d as well as ::ffff:a.b.c.d.
func appendINET6(text []byte, data [16]byte) []byte {
	var groups [8]uint64
	for i := range groups {
		groups[i] = mysql.BFixedLengthInt(data[2*i : 2*i+2])
	}
	start, length := longestZeros(groups)
	switch {
	case start == 0 && length == 6:
		return netip.AddrFrom4([4]byte(data[12:])).AppendTo(append(text, "::"...))
	case start == 0 && length == 5 && groups[5] == 0xffff:
		return netip.AddrFrom16(data).AppendTo(text)
	case length == 0:
		return appendGroups(text, groups[:])
	default:
		return appendGroups(append(appendGroups(text, groups[:start]), "::"...), groups[start+length:])
	}
}

func longestZeros(groups [8]uint64) (start, length int) {
	run := 0
	for i, group := range groups {
		if run++; group != 0 {
			run = 0
		}
		if run > length {
			start, length = i+1-run, run
		}
	}
	return start, length
}

func appendGroups(text []byte, groups []uint64) []byte {
	for i, group := range groups {
		if i > 0 {
			text = append(text, ':')
		}
		text = strconv.AppendUint(text, group, 16)
	}
	return text
}
