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

func (b bitmap) has(i int) bool { return b[i>>3]>>(i&7)&1 != 0 }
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

// cell is one column of a row image, by its place in the event's images.
type cell struct {
	state      state
	start, end int
}

func (c cell) in(images []byte) []byte { return images[c.start:c.end] }

// presence says which columns an event's images hold.
type presence struct {
	columns bitmap
	count   int
}

// cut splits the row image that begins at a place into cells, and returns where it ends.
func (l *layout) cut(cells []cell, images []byte, at int, present *presence) (end int, ok bool) {
	end = at + bitmapSize(present.count)
	if end > len(images) {
		return 0, false
	}
	nulls, whole, next := bitmap(images[at:end]), present.count == len(cells), 0
	for i, w := range l.extents[:len(cells)] {
		if !whole && !present.columns.has(i) {
			cells[i] = cell{state: omitted}
			continue
		}
		if next++; nulls.has(next - 1) {
			cells[i] = cell{state: null}
			continue
		}
		start, size := end+w.prefix, w.size
		if start > len(images) {
			return 0, false
		}
		for j := start - 1; j >= end; j-- {
			size = size<<8 | int(images[j])
		}
		end = start + size
		cells[i] = cell{stored, start, end}
	}
	return end, end <= len(images)
}

// markEdits takes the bitmap of an after image, which has a bit for each of the table's JSON columns.
func (l *layout) markEdits(cells []cell, edits bitmap) {
	next := 0
	for i := range cells {
		if l.columns[i].typ != mysql.MYSQL_TYPE_JSON {
			continue
		}
		if edits.has(next) && cells[i].state == stored {
			cells[i].state = edited
		}
		next++
	}
}

// cutEdits takes what precedes an after image in a partial update: the
// session's binlog_row_value_options, and if they say so, the bitmap for markEdits.
func (l *layout) cutEdits(data []byte) (edits bitmap, ok bool) {
	const partialJSON = byte(replication.EnumBinlogRowValueOptionsPartialJsonUpdates)
	end := 1 + bitmapSize(l.jsonColumns)
	switch {
	case len(data) > 0 && data[0] == 0:
		return nil, true
	case len(data) >= end && data[0] == partialJSON:
		return data[1:end], true
	default:
		return nil, false
	}
}
