// Package dump receives the events of a binlog and decodes them.
package dump

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/internal/schema"
)

const heartbeatPeriod = time.Second

// ErrStop ends Read without an error, when a handler returns it.
var ErrStop = errors.New("stop reading")

// RefusedError says that the server cannot send the log from the place asked for.
type RefusedError struct{ Message string }

// Error implements error.
func (e *RefusedError) Error() string { return "the server cannot send its binlog: " + e.Message }

// Request says what to read, and who gets it.
type Request struct {
	// From is where to start. If it is zero, the server sends what is not in After.
	From  logpos.Coordinate
	After string
	// Handle gets each event, of which only rotations and format descriptions are decoded. It is valid until Handle returns.
	Handle func(*replication.BinlogEvent) error
	// Idle, if set, is called when no event is waiting, and now and then when many are.
	Idle func()
}

// Read hands over events until ctx ends, the connection fails or the handler
// returns an error. It never reconnects: only the caller knows where a transaction ended.
func Read(ctx context.Context, s *server.Server, r Request) error {
	var w wire
	config, err := syncerConfig(ctx, s, &w)
	if err != nil {
		return err
	}
	reading, hangUp := context.WithCancelCause(ctx)
	config.Dialer = dialOnce(reading, s.Config, r.Idle)
	config.SynchronousEventHandler = handler(func(first *replication.BinlogEvent) error {
		err := w.follow(reading, first.RawData, r.Handle)
		hangUp(err)
		return err
	})
	syncer := replication.NewBinlogSyncer(config)
	defer syncer.Close()
	defer hangUp(nil)

	stream, err := start(syncer, config.Flavor, r)
	if err == nil {
		_, err = stream.GetEvent(reading) // the handler gets the events, so this waits for a failure
	}
	if reading.Err() != nil {
		return explain(context.Cause(reading))
	}
	// Unwrapped, go-mysql's errors are logged with a stack trace.
	return explain(fmt.Errorf("reading the binlog: %w", err))
}

// Created returns when a file was begun, in Unix seconds. It tells the file from
// one of the same name that was begun after a reset.
func Created(ctx context.Context, s *server.Server, file string) (created uint32, err error) {
	err = Read(ctx, s, Request{
		From: logpos.Coordinate{File: file, Offset: logpos.FirstOffset},
		Handle: func(e *replication.BinlogEvent) error {
			if e.Header.EventType != replication.FORMAT_DESCRIPTION_EVENT {
				return nil
			}
			created = e.Header.Timestamp
			return ErrStop
		},
	})
	return created, err
}

func syncerConfig(ctx context.Context, s *server.Server, w *wire) (replication.BinlogSyncerConfig, error) {
	login := schema.WithPresentLogin(ctx, s.Config)
	tlsConfig, err := clientTLS(ctx, s, login)
	return replication.BinlogSyncerConfig{
		// MariaDB drops a reader when another connects with its id.
		ServerID:         1<<31 | rand.Uint32(),
		Flavor:           flavor(s),
		Host:             s.Config.Addr,
		User:             login.User,
		Password:         login.Passwd,
		TLSConfig:        tlsConfig,
		RawModeEnabled:   true,
		HeartbeatPeriod:  heartbeatPeriod,
		DisableRetrySync: true,
		DiscardGTIDSet:   true,
		EventCacheCount:  1,
		Logger:           slog.New(slog.DiscardHandler),
		Option: func(conn *client.Conn) error {
			w.tap(conn)
			// A sink that waits out an outage stops the reading for a long time.
			_, err := conn.Execute("SET @rebuilder_guard = " + s.Guard() + ", SESSION net_write_timeout = 3600")
			return err
		},
	}, err
}

func flavor(s *server.Server) string {
	if s.MariaDB {
		return mysql.MariaDBFlavor
	}
	return mysql.MySQLFlavor
}

func start(syncer *replication.BinlogSyncer, flavor string, r Request) (*replication.BinlogStreamer, error) {
	if r.From.File == "" {
		after, err := mysql.ParseGTIDSet(flavor, r.After)
		if err != nil {
			return nil, err
		}
		return syncer.StartSyncGTID(after)
	}
	if !r.From.Requestable() {
		return nil, &RefusedError{Message: "it cannot start past 4 GiB into a file"}
	}
	return syncer.StartSync(mysql.Position{Name: r.From.File, Pos: uint32(r.From.Offset)})
}

func explain(err error) error {
	if errors.Is(err, ErrStop) {
		return nil
	}
	e, ok := errors.AsType[*mysql.MyError](err)
	switch {
	case ok && e.Code == mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG:
		return &RefusedError{Message: e.Message}
	case ok:
		return fmt.Errorf("reading the binlog: %w", server.Explain(server.NeedsGrant(e, "REPLICATION SLAVE")))
	}
	return err
}

type handler func(*replication.BinlogEvent) error

func (h handler) HandleEvent(e *replication.BinlogEvent) error { return h(e) }
