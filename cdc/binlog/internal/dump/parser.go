package dump

import (
	"bytes"
	"math"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"

	"github.com/rebuilder/rebuilder/cdc/internal/server"
)

// Event is a decoded event. It is valid until the next is read, except for a table map and a statement other than BEGIN.
type Event struct {
	Header *replication.EventHeader
	// Body is nil for an event of which only the type matters.
	Body replication.Event
	// Images has the rows of a row event, as they were logged.
	Images []byte
	// Broken says that decoding failed. The reason is withheld, as it quotes the event.
	Broken bool
}

// Parser decodes the events of one connection, in order. It allocates nothing for those that every transaction has.
type Parser struct {
	flavor string
	parser *replication.BinlogParser
	zstd   *zstd.Decoder
	// format is that of the present file, and formatRaw the event that gave it.
	format    replication.FormatDescriptionEvent
	formatRaw []byte

	gtid  replication.GTIDEvent
	begin replication.QueryEvent
	maps  tableMaps
	rows  [math.MaxUint8 + 1]*replication.RowsEvent // by type
}

// NewParser returns a parser whose row events write JSON as MySQL does. Close it after use.
func NewParser(s *server.Server) *Parser {
	p := &Parser{flavor: flavor(s)}
	p.zstd, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // fails only for a bad option
	p.startOver()
	return p
}

// startOver lets go of the table maps. So it replaces go-mysql's parser, which keeps them too.
func (p *Parser) startOver() {
	p.parser = replication.NewBinlogParser()
	p.parser.SetFlavor(p.flavor)
	p.parser.SetRenderJSONAsMySQLText(true)
	p.parser.SetRowsEventDecodeFunc(func(*replication.RowsEvent, []byte) error { return nil })
	if p.formatRaw != nil {
		_, _ = p.parser.Parse(p.formatRaw) // It has been parsed before.
	}
	p.maps.byID, p.maps.bytes = map[uint64]tableMap{}, 0
	clear(p.rows[:])
}

// Close releases the parser's buffers.
func (p *Parser) Close() { p.zstd.Close() }

// Parse yields the event, or each of those in a compressed transaction.
func (p *Parser) Parse(e *replication.BinlogEvent, yield func(Event) error) error {
	switch e.Header.EventType {
	case replication.TRANSACTION_PAYLOAD_EVENT:
		return p.parsePayload(e, yield)
	case replication.ROTATE_EVENT:
		return yield(Event{Header: e.Header, Body: e.Event})
	}
	return yield(p.decode(e.Header, e.RawData))
}

func (p *Parser) decode(header *replication.EventHeader, raw []byte) (event Event) {
	defer func() {
		if recover() != nil { // go-mysql indexes into events without checking their length
			event = Event{Header: header, Broken: true}
		}
	}()
	switch kind := header.EventType; {
	case kind == replication.XID_EVENT, kind == replication.ROWS_QUERY_EVENT, kind == replication.MARIADB_ANNOTATE_ROWS_EVENT:
		return Event{Header: header}
	case kind == replication.GTID_EVENT, kind == replication.ANONYMOUS_GTID_EVENT:
		p.gtid = replication.GTIDEvent{}
		return decoded(header, &p.gtid, nil, p.gtid.Decode(p.body(raw)) == nil)
	case kind == replication.QUERY_EVENT && p.begin.Decode(p.body(raw)) == nil && string(p.begin.Query) == "BEGIN":
		return Event{Header: header, Body: &p.begin}
	case kind == replication.TABLE_MAP_EVENT:
		m, ok := p.decodeTableMap(raw)
		return decoded(header, m, nil, ok)
	case isRows(kind):
		e, images, ok := p.decodeRows(kind, raw)
		return decoded(header, e, images, ok)
	case kind == replication.EXECUTE_LOAD_QUERY_EVENT:
		return p.decodeLoad(header, raw)
	}
	return p.decodeCopy(header, slices.Clip(bytes.Clone(raw)))
}

func decoded(header *replication.EventHeader, body replication.Event, images []byte, ok bool) Event {
	if !ok {
		return Event{Header: header, Broken: true}
	}
	return Event{Header: header, Body: body, Images: images}
}

func (p *Parser) decodeCopy(header *replication.EventHeader, raw []byte) Event {
	parsed, err := p.parser.Parse(raw)
	if err != nil {
		return Event{Header: header, Broken: true}
	}
	if format, ok := parsed.Event.(*replication.FormatDescriptionEvent); ok {
		p.format, p.formatRaw = *format, raw
		p.startOver()
	}
	return Event{Header: header, Body: parsed.Event}
}

// decodeLoad reads a LOAD DATA that was logged as text. It is laid out as a
// query, with 13 more bytes after the 13 of a query's fixed part.
func (p *Parser) decodeLoad(header *replication.EventHeader, raw []byte) Event {
	body, query := p.body(raw), &replication.QueryEvent{}
	if query.Decode(slices.Concat(body[:13], body[26:])) != nil {
		return Event{Header: header, Broken: true}
	}
	return Event{Header: header, Body: query}
}

func (p *Parser) body(raw []byte) []byte {
	return slices.Clip(raw[replication.EventHeaderSize:max(replication.EventHeaderSize, len(raw)-p.checksumSize())])
}

func (p *Parser) checksumSize() int {
	if p.format.ChecksumAlgorithm == replication.BINLOG_CHECKSUM_ALG_CRC32 {
		return replication.BinlogChecksumLength
	}
	return 0
}
