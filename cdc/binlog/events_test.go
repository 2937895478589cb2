package binlog_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/dump"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// record returns the file's format description, and the events that are logged while statements run.
func (s *shop) record(t *testing.T, statements string) (from *server.Server, events [][]byte) {
	t.Helper()
	from, err := server.Connect(t.Context(), s.options.MySQL)
	require.NoError(t, err)
	t.Cleanup(from.Close)
	start, err := from.End(t.Context())
	require.NoError(t, err)
	s.Exec(t, statements)
	end, err := from.End(t.Context())
	require.NoError(t, err)
	at := start
	require.NoError(t, dump.Read(t.Context(), from, dump.Request{From: start, Handle: func(e *replication.BinlogEvent) error {
		at.Advance(e.Header.LogPos)
		if rotation, ok := e.Event.(*replication.RotateEvent); ok {
			at = logpos.Coordinate{File: string(rotation.NextLogName), Offset: rotation.Position}
		} else if e.Header.EventType != replication.TRANSACTION_PAYLOAD_EVENT {
			events = append(events, bytes.Clone(e.RawData))
		}
		if at.Reached(end) {
			return dump.ErrStop
		}
		return nil
	}}))
	return from, events
}

// parse hands over an event in a buffer that is overwritten afterwards, as the connection's is.
func parse(t *testing.T, p *dump.Parser, raw []byte, look func(dump.Event)) {
	e := &replication.BinlogEvent{Header: &replication.EventHeader{}, RawData: slices.Clip(bytes.Clone(raw))}
	require.NoError(t, e.Header.Decode(raw))
	require.NoError(t, p.Parse(e, func(e dump.Event) error {
		look(e)
		return nil
	}))
	clear(e.RawData)
}

func mixedStatements(partialJSON bool) string {
	kinds := []string{
		"INSERT INTO items (id, note) VALUES (%[1]d, REPEAT('x', %[1]d * %[1]d)), (-%[1]d, NULL)",
		"INSERT INTO parted (id, doc) VALUES (%d, JSON_OBJECT('a', 1, 'b', REPEAT('y', 50)))",
		"UPDATE items, parted SET items.v = %[1]d, parted.v = %[1]d WHERE items.id IN (0, 1 - %[1]d)",
		"UPDATE parted SET doc = JSON_SET(doc, '$.a', %d)",
		"BEGIN; DELETE FROM items WHERE id < 0; INSERT INTO other VALUES (%d); COMMIT",
		"SET binlog_row_image = IF(%d & 1, 'MINIMAL', 'FULL')",
		"ALTER TABLE parted ADD c%d INT",
	}
	statements := []string{"CREATE TABLE parted (id INT PRIMARY KEY, v INT, doc JSON) PARTITION BY HASH (id) PARTITIONS 2", "INSERT INTO items (id) VALUES (0)"}
	if partialJSON {
		statements = append(statements, "SET binlog_row_value_options = PARTIAL_JSON")
	}
	random := rand.New(rand.NewPCG(1, 0))
	for i := range 5 {
		for j, kind := range random.Perm(len(kinds)) {
			statements = append(statements, fmt.Sprintf(kinds[kind], 1+i*71+j))
		}
	}
	return strings.Join(statements, ";")
}

func TestEventsAreDecodedAsGoMySQLDecodesThem(t *testing.T) {
	t.Parallel()
	decodesAsGoMySQL(t, newShop(t, testenv.MySQL(t)))
}

func decodesAsGoMySQL(t *testing.T, s *shop) {
	from, events := s.record(t, mixedStatements(!s.Server.MariaDB && !s.Server.MySQL57))
	var wantImages []byte
	theirs := replication.NewBinlogParser()
	if theirs.SetFlavor("mysql"); from.MariaDB {
		theirs.SetFlavor("mariadb")
	}
	theirs.SetRowsEventDecodeFunc(func(e *replication.RowsEvent, data []byte) error {
		start, err := e.DecodeHeader(data)
		wantImages = data[start:]
		return err
	})
	ours, rows := dump.NewParser(from), 0
	defer ours.Close()
	for _, raw := range events {
		parsed, err := theirs.Parse(raw)
		parse(t, ours, raw, func(e dump.Event) {
			if e.Body == nil && !e.Broken {
				return
			}
			require.NoError(t, err)
			require.False(t, e.Broken)
			want, ok := parsed.Event.(*replication.RowsEvent)
			if !ok {
				require.Equal(t, parsed.Event, e.Body)
				return
			}
			got := e.Body.(*replication.RowsEvent)
			require.Equal(t, want.Table, got.Table)
			require.Equal(t, []any{want.Type(), want.Flags, want.ColumnCount, string(want.ColumnBitmap1), string(want.ColumnBitmap2)},
				[]any{got.Type(), got.Flags, got.ColumnCount, string(got.ColumnBitmap1), string(got.ColumnBitmap2)})
			require.True(t, bytes.Equal(wantImages, e.Images))
			if string(got.Table.Schema) == s.Name {
				rows++
			}
		})
	}
	assert.Greater(t, rows, 20)
}

func TestRowsAreReadOnlyByTheTableMapOfTheirOwnStatement(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.MySQL(t))
	from, events := s.record(t, "INSERT INTO other VALUES (1)")
	const typeField = 4
	i := slices.IndexFunc(events, func(raw []byte) bool {
		return raw[typeField] == byte(replication.TABLE_MAP_EVENT) && bytes.Contains(raw, []byte(s.Name+"\x00"))
	})
	tableMap, rows := events[i], events[i+1]
	p := dump.NewParser(from)
	defer p.Close()
	tableOf := func(events ...[]byte) (name string) {
		for _, raw := range events {
			parse(t, p, raw, func(e dump.Event) {
				if rows, ok := e.Body.(*replication.RowsEvent); ok {
					name = string(rows.Table.Table)
				}
			})
		}
		return name
	}
	assert.Equal(t, "other", tableOf(events[0], tableMap, rows))
	assert.Empty(t, tableOf(rows), "the statement has ended")
	assert.Equal(t, "again", tableOf(bytes.Replace(tableMap, []byte("other"), []byte("again"), 1), rows), "the id has been given to another table")
	assert.Empty(t, tableOf(tableMap, rows[:replication.EventHeaderSize+11]), "the event is cut short")

	// These are more maps than are kept.
	long := slices.Concat(tableMap[:len(tableMap)-4], []byte{0xf0, 0xfc, 0, 0xf0}, make([]byte, 0xf000+4))
	binary.LittleEndian.PutUint32(long[9:], uint32(len(long)))
	tableOf(tableMap)
	for id := range uint32(100) {
		binary.LittleEndian.PutUint32(long[replication.EventHeaderSize:], 1<<31+id)
		parse(t, p, long, func(e dump.Event) { require.False(t, e.Broken) })
	}
	assert.Equal(t, "other", tableOf(rows))
	assert.Equal(t, "other", tableOf(tableMap, rows))
}

func TestASinkThatKeepsOnlyCopiesGetsEveryChangeFromReusedSlices(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.MySQL(t))
	s.options.ReuseChanges = true
	s.savePosition(t)
	const rows = 40_000
	s.Exec(t, insertMany(0, rows))
	copies, reused, seen := &recorder{}, false, map[*cdc.Change]bool{}
	r := s.startWith(t, &recorder{inspect: func(ctx context.Context, b cdc.Batch) error {
		if len(b.Changes) > 0 {
			reused, seen[&b.Changes[0]] = reused || seen[&b.Changes[0]], true
		}
		return copies.Apply(ctx, cdc.Batch{Changes: slices.Clone(b.Changes), Ack: func() {}})
	}})
	s.catchUp(t, r)
	require.NoError(t, r.stop())
	assert.True(t, slices.Equal(sequence(0, rows), slices.Sorted(slices.Values(copies.ids()))))
	assert.True(t, reused)
}
