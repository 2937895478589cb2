package dump

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

const (
	// maxMapBytes bounds the table maps that are kept, each of which takes about mapOverhead and three times its logged size.
	maxMapBytes, mapOverhead = 16 << 20, 600
	// shortHeader is the size of the fixed part of an event whose table id has four bytes, and not six.
	shortHeader = 6
)

// tableMaps keeps decoded table maps, since every statement logs those of its tables again.
type tableMaps struct {
	byID  map[uint64]tableMap
	bytes int
	// open has those of the present statement.
	open []*replication.TableMapEvent
}

type tableMap struct {
	body  []byte
	event *replication.TableMapEvent
}

// decodeTableMap returns the same event for as long as a table's map stays the same.
func (p *Parser) decodeTableMap(raw []byte) (*replication.TableMapEvent, bool) {
	body := p.body(raw)
	id, _ := p.cutTableID(replication.TABLE_MAP_EVENT, body)
	m := p.maps.byID[id]
	if !bytes.Equal(m.body, body) {
		if p.maps.bytes += mapOverhead + 3*len(raw); p.maps.bytes > maxMapBytes {
			p.startOver()
		}
		raw = slices.Clip(bytes.Clone(raw))
		parsed, err := p.parser.Parse(raw)
		if err != nil {
			return nil, false
		}
		m = tableMap{p.body(raw), parsed.Event.(*replication.TableMapEvent)}
		p.maps.byID[id] = m
	}
	if i := p.maps.indexOpen(id); i >= 0 {
		p.maps.open[i] = m.event
	} else {
		p.maps.open = append(p.maps.open, m.event)
	}
	return m.event, true
}

func (t *tableMaps) indexOpen(id uint64) int {
	return slices.IndexFunc(t.open, func(m *replication.TableMapEvent) bool { return m.TableID == id })
}

// decodeRows reads what precedes the row images of an event, and returns those as they were logged.
func (p *Parser) decodeRows(kind replication.EventType, raw []byte) (e *replication.RowsEvent, images []byte, ok bool) {
	if e = p.rows[kind]; e == nil { // Only go-mysql can give an event its type and its options.
		parsed, err := p.parser.Parse(raw)
		if err != nil {
			return nil, nil, false
		}
		e = parsed.Event.(*replication.RowsEvent)
		p.rows[kind] = e
	}
	var rest []byte
	e.TableID, rest = p.cutTableID(kind, p.body(raw))
	e.Flags, rest = binary.LittleEndian.Uint16(rest), rest[2:]
	if e.Version == 2 { // The length of its extra data counts itself.
		rest = rest[2:][binary.LittleEndian.Uint16(rest)-2:]
	}
	var size int
	e.ColumnCount, _, size = mysql.LengthEncodedInt(rest)
	rest, size = rest[size:], int(e.ColumnCount+7)/8
	e.ColumnBitmap1, rest = rest[:size], rest[size:]
	if t := e.Type(); t != replication.EnumRowsEventTypeInsert && t != replication.EnumRowsEventTypeDelete {
		e.ColumnBitmap2, rest = rest[:size], rest[size:]
	}
	i := p.maps.indexOpen(e.TableID)
	if i < 0 {
		return nil, nil, false
	}
	if e.Table = p.maps.open[i]; e.Flags&replication.RowsEventStmtEndFlag != 0 {
		p.maps.open = p.maps.open[:0]
	}
	return e, rest, true
}

func (p *Parser) cutTableID(kind replication.EventType, body []byte) (id uint64, rest []byte) {
	size := 6
	if p.format.EventTypeHeaderLengths[kind-1] == shortHeader {
		size = 4
	}
	return mysql.FixedLengthInt(body[:size]), body[size:]
}

func isRows(kind replication.EventType) bool {
	switch kind {
	case replication.WRITE_ROWS_EVENTv0, replication.UPDATE_ROWS_EVENTv0, replication.DELETE_ROWS_EVENTv0,
		replication.WRITE_ROWS_EVENTv1, replication.UPDATE_ROWS_EVENTv1, replication.DELETE_ROWS_EVENTv1,
		replication.WRITE_ROWS_EVENTv2, replication.UPDATE_ROWS_EVENTv2, replication.DELETE_ROWS_EVENTv2,
		replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1, replication.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1,
		replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1, replication.PARTIAL_UPDATE_ROWS_EVENT:
		return true
	}
	return false
}
