package dump

import (
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"

	"github.com/rebuilder/rebuilder/cdc/internal/server"
)

// Event is a decoded event.
type Event struct {
	Header *replication.EventHeader
	// Body is nil for an event of which only the type matters.
	Body replication.Event
	// Broken says that decoding failed. The reason is withheld, as it quotes the event.
	Broken bool
}

// Parser decodes the events of one connection, in order.
type Parser struct {
	parser    *replication.BinlogParser
	checksums bool
	zstd      *zstd.Decoder
}

// NewParser returns a parser that leaves row events to decodeRows, and has them
// write JSON as MySQL does. Close it after use.
func NewParser(s *server.Server, decodeRows func(*replication.RowsEvent, []byte) error) *Parser {
	p := &Parser{parser: replication.NewBinlogParser()}
	p.parser.SetFlavor(flavor(s))
	p.parser.SetRenderJSONAsMySQLText(true)
	p.parser.SetRowsEventDecodeFunc(decodeRows)
	p.zstd, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // fails only for a bad option
	return p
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
	switch header.EventType {
	case replication.XID_EVENT, replication.ROWS_QUERY_EVENT, replication.MARIADB_ANNOTATE_ROWS_EVENT:
		return Event{Header: header}
	case replication.EXECUTE_LOAD_QUERY_EVENT:
		return p.decodeLoad(header, raw)
	}
	parsed, err := p.parser.Parse(raw)
	if err != nil {
		return Event{Header: header, Broken: true}
	}
	if format, ok := parsed.Event.(*replication.FormatDescriptionEvent); ok {
		p.checksums = format.ChecksumAlgorithm == replication.BINLOG_CHECKSUM_ALG_CRC32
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
	return raw[replication.EventHeaderSize:max(replication.EventHeaderSize, len(raw)-p.checksumSize())]
}

func (p *Parser) checksumSize() int {
	if p.checksums {
		return replication.BinlogChecksumLength
	}
	return 0
}
