//go:build long

package connect

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestReadersFollowAFailoverInAListOfHosts(t *testing.T) {
	t.Parallel()
	for _, gtids := range []bool{true, false} {
		if gtids || testenv.MySQLVersion() != "mariadb" { // which always has them
			t.Run(fmt.Sprint("gtids=", gtids), func(t *testing.T) {
				t.Parallel()
				failOverInAList(t, gtids)
			})
		}
	}
}

// failOverInAList demotes the source under a reader and its standby, either of which may get the lock on the new one.
func failOverInAList(t *testing.T, gtids bool) {
	primary := testenv.StartMySQL(t, testenv.MySQLOptions{GTID: &gtids})
	replica := testenv.StartMySQL(t, testenv.MySQLOptions{GTID: &gtids, ReplicaOf: primary})
	replica.Exec(t, "SET GLOBAL read_only = ON")
	primary.Exec(t, `CREATE DATABASE shop; CREATE TABLE shop.items (id INT PRIMARY KEY); CREATE USER app IDENTIFIED BY 'secret';
		GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO app`)
	stream := &recordedStream{}
	options := binlog.Options{
		Name:  "shop",
		MySQL: MySQL(load(t, "mysql:\n  url: mysql://app:secret@%s,%s/shop", replica.Addr, primary.Addr).MySQL[0]),
		Watch: func(context.Context) (cdc.Watch, error) {
			return cdc.Watch{{Database: "shop", Name: "items"}: {"id"}}, nil
		},
		Positions: stream,
		Logger:    slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	first := runReader(t, options, stream)
	testenv.Eventually(t, "the reader reads", func() bool { return first.Ready() && first.Status().Reading })
	second := runReader(t, options, stream)
	testenv.Eventually(t, "a standby", func() bool { return second.Status().Standby })
	old := first.Status().Server

	primary.Exec(t, "INSERT INTO shop.items VALUES (1)")
	copied := replica.Open(t, "").DB
	testenv.Eventually(t, "the replica has the row", func() bool { return copied.QueryRow("SELECT id FROM shop.items").Scan(new(int)) == nil })
	stream.await(t, "1")

	replica.Promote(t)
	replica.Exec(t, "INSERT INTO shop.items VALUES (2)")
	primary.Exec(t, "SET GLOBAL read_only = ON")
	replica.Exec(t, "SET GLOBAL read_only = OFF")
	testenv.Eventually(t, "one reads the new source and one stands by", func() bool {
		a, b := first.Status(), second.Status()
		return a.Server != old && b.Server != old && (a.Reading && b.Standby || a.Standby && b.Reading)
	})
	replica.Exec(t, "INSERT INTO shop.items VALUES (3)")
	if seen := stream.await(t, "3"); gtids {
		assert.Equal(t, []string{"1", "2", "3"}, slices.Compact(seen))
	} else {
		assert.Equal(t, []string{"1", "gap", "3"}, seen)
	}
}

func runReader(t *testing.T, o binlog.Options, sink cdc.Sink) *binlog.Reader {
	reader, err := binlog.NewReader(o)
	require.NoError(t, err)
	done := make(chan error, 1)
	go func() { done <- reader.Run(t.Context(), sink) }()
	t.Cleanup(func() { assert.NoError(t, <-done) })
	return reader
}

// recordedStream keeps the readers' position, and notes each inserted id and each gap.
type recordedStream struct {
	mu       sync.Mutex
	position []byte
	seen     []string
}

func (s *recordedStream) Apply(_ context.Context, batch cdc.Batch) error {
	defer batch.Ack()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range batch.Changes {
		switch {
		case c.Op == cdc.OpInsert:
			s.seen = append(s.seen, c.After[c.Index("id")].Data)
		case c.Op == cdc.OpUnknown && c.Origin.File == "":
			s.seen = append(s.seen, "gap")
		}
	}
	return nil
}

func (s *recordedStream) await(t *testing.T, id string) (seen []string) {
	testenv.Eventually(t, "item "+id, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		seen = slices.Clone(s.seen)
		return slices.Contains(seen, id)
	})
	return seen
}

func (s *recordedStream) LoadPosition(context.Context) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.position, nil
}

func (s *recordedStream) SavePosition(_ context.Context, position []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.position = position
	return nil
}
