package rowdecode

import (
	"math/bits"
	"reflect"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// inflate returns the row images of an event, given as they were logged.
func inflate(e *replication.RowsEvent, logged []byte) ([]byte, error) {
	if !isCompressed(e) {
		return logged, nil
	}
	images, err := mysql.DecompressMariadbData(logged)
	if err != nil {
		return nil, errMalformed
	}
	return images, nil
}

// isCompressed finds MariaDB's log_bin_compress, for which go-mysql has no accessor.
func isCompressed(e *replication.RowsEvent) bool {
	return e.Version == 1 && reflect.ValueOf(e).Elem().FieldByName("compressed").Bool()
}

type bitmap []byte

func (b bitmap) has(i int) bool { return b[i>>3]&(1<<(i&7)) != 0 }
func (b bitmap) add(i int)      { b[i>>3] |= 1 << (i & 7) }

// count returns how many of the first n bits are set.
func (b bitmap) count(n int) (set int) {
	for i, octet := range b {
		set += bits.OnesCount8(octet & byte(1<<min(n-8*i, 8)-1))
	}
	return set
}

func bitmapSize(bits int) int { return (bits + 7) / 8 }

// state says what a row image holds for a column.
type state uint8

const (
	omitted state = iota
	null
	stored
	// edited is a JSON column logged as the edits made to it.
	edited
)

// cell is one column of a row image.
type cell struct {
	state state
	data  []byte
}

// cut splits the first row image of data into cells, and returns what follows
// it. The image holds the present columns; edits marks the edited ones among
// the table's JSON columns, and may be nil.
func (l *layout) cut(cells []cell, data []byte, present, edits bitmap) (rest []byte, ok bool) {
	size := bitmapSize(present.count(len(cells)))
	if len(data) < size {
		return nil, false
	}
	nulls, data := bitmap(data[:size]), data[size:]
	var nextNull, nextJSON int
	for i := range cells {
		c, state := &l.columns[i], stored
		if c.typ == mysql.MYSQL_TYPE_JSON && edits != nil {
			if edits.has(nextJSON) {
				state = edited
			}
			nextJSON++
		}
		if !present.has(i) {
			cells[i] = cell{state: omitted}
			continue
		}
		if nextNull++; nulls.has(nextNull - 1) {
			cells[i] = cell{state: null}
			continue
		}
		end := c.size
		if c.prefix > 0 {
			if len(data) < c.prefix {
				return nil, false
			}
			end = c.prefix + int(mysql.FixedLengthInt(data[:c.prefix]))
		}
		if len(data) < end {
			return nil, false
		}
		cells[i], data = cell{state, data[c.prefix:end]}, data[end:]
	}
	return data, true
}

// cutEdits takes what precedes an after image in a partial update: the
// session's binlog_row_value_options, and if they say so, the bitmap for cut.
func (l *layout) cutEdits(data []byte) (edits bitmap, rest []byte, ok bool) {
	const partialJSON = byte(replication.EnumBinlogRowValueOptionsPartialJsonUpdates)
	end := 1 + bitmapSize(l.jsonColumns)
	switch {
	case len(data) > 0 && data[0] == 0:
		return nil, data[1:], true
	case len(data) >= end && data[0] == partialJSON:
		return data[1:end], data[end:], true
	default:
		return nil, nil, false
	}
}
