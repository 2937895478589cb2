package binlog

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/rebuilder/rebuilder/cdc/binlog/internal/server"
	"github.com/rebuilder/rebuilder/internal/outage"
)

const (
	// lockIdleSeconds is how long the server lets a silent reader keep the lock.
	lockIdleSeconds = 10
	lockRenewal     = time.Second
)

// lock is the MySQL named lock that chooses one reader. It lasts as long as its connection.
type lock struct {
	conn *sql.Conn
	name string
}

// lockName fits any name into MySQL's 64 characters, which ignore case.
func lockName(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("rebuilder:%.36s:%x", url.QueryEscape(name), sum[:8])
}

// takeLock waits for the lock, calling standBy first if another reader has it.
func takeLock(ctx context.Context, s *server.Server, name string, standBy func()) (*lock, error) {
	conn, err := s.DB.Conn(ctx)
	if err != nil {
		return nil, err
	}
	l := &lock{conn: conn, name: lockName(name)}
	_, err = conn.ExecContext(ctx, fmt.Sprintf("SET SESSION wait_timeout = %d", lockIdleSeconds))
	for seconds := 0; err == nil; seconds = 1 {
		var taken bool
		if taken, err = l.ask(ctx, "GET_LOCK(?, ?)", l.name, seconds); taken {
			return l, nil
		}
		if err == nil && seconds == 0 {
			standBy()
		}
	}
	l.release()
	return nil, err
}

// hold keeps the connection from idling, and returns when the lock may be lost.
func (l *lock) hold(ctx context.Context) error {
	return outage.Every(ctx, lockRenewal, func() error {
		held, err := l.ask(ctx, "IS_USED_LOCK(?) = CONNECTION_ID()", l.name)
		if err != nil {
			return fmt.Errorf("renewing the reader's lock: %w", err)
		}
		if !held {
			return errors.New("the reader's lock was lost")
		}
		return nil
	})
}

func (l *lock) ask(ctx context.Context, expression string, args ...any) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, server.Timeout)
	defer cancel()
	var answer sql.NullBool
	err := l.conn.QueryRowContext(ctx, "SELECT "+expression, args...).Scan(&answer)
	return answer.Bool, err
}

// release closes the connection, where Close alone would return it to the pool.
func (l *lock) release() {
	_ = l.conn.Raw(func(any) error { return driver.ErrBadConn })
	_ = l.conn.Close()
}
