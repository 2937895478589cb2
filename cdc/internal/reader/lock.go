package reader

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/internal/outage"
)

const (
	// SavePeriod is the longest time between two saves of a position.
	SavePeriod = time.Second
	// QuietSaves is how long a position stays the same once its reader is gone.
	QuietSaves = 3 * SavePeriod
	// lockIdleSeconds is how long the server lets a silent reader keep the lock.
	lockIdleSeconds = 10
	lockRenewal     = time.Second
	// lockSlots is how many deployments of one name, each with a store of its own, can read one server.
	lockSlots = 32
	// abandonedAfter is how long a stored position may stand still before the lock's holder is taken to have another store.
	// It is longer than a reader keeps the lock that is frozen, or cut off from its store.
	abandonedAfter = 25 * time.Second
)

// Lock is the MySQL named lock that chooses one reader for a store. It lasts as long as its connection.
//
// Stores cannot be told apart by their addresses, which processes may spell differently. So a name has several
// locks, and the stored position says which is in use. Its holder shows that by saving the position every second.
type Lock struct {
	conn *sql.Conn
	name string
	// Slot is what the holder stores as "slot" in its position.
	Slot int
}

// Store has a reader's position, which is a JSON object.
type Store interface {
	LoadPosition(ctx context.Context) ([]byte, error)
}

// SlotOf returns that of the lock that a position was saved under, or 0 if it cannot be read.
func SlotOf(position []byte) int {
	var p struct {
		Slot int `json:"slot"`
	}
	if json.Unmarshal(position, &p) == nil && p.Slot > 0 && p.Slot < lockSlots {
		return p.Slot
	}
	return 0
}

// lockName fits any name into MySQL's 64 characters, which ignore case.
func lockName(name string, slot int) string {
	if slot > 0 {
		name += " " + strconv.Itoa(slot)
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("rebuilder:%.36s:%x", url.QueryEscape(name), sum[:8])
}

// TakeLock waits for the store's lock. It calls standBy once, if it sees that another reader of that store has it.
func TakeLock(ctx context.Context, s *server.Server, name string, store Store, standBy func() error) (*Lock, error) {
	conn, err := s.DB.Conn(ctx)
	if err != nil {
		return nil, err
	}
	l := &Lock{conn: conn}
	if _, err = conn.ExecContext(ctx, fmt.Sprintf("SET SESSION wait_timeout = %d", lockIdleSeconds)); err == nil {
		err = l.await(ctx, name, store, sync.OnceValue(standBy))
	}
	if err != nil {
		l.Release()
		return nil, err
	}
	return l, nil
}

func (l *Lock) await(ctx context.Context, name string, store Store, standBy func() error) error {
	var last []byte
	for moved, known := time.Now(), false; ; {
		data, err := glance(ctx, store)
		switch {
		case err != nil:
			moved = time.Now()
		case !known:
			last, known = data, true
		case !bytes.Equal(data, last):
			if last, moved = data, time.Now(); len(data) > 0 {
				if err := standBy(); err != nil {
					return err
				}
			}
		}
		if taken, err := l.take(ctx, name, SlotOf(last), 1); taken || err != nil {
			return err
		}
		if still := time.Since(moved); still > abandonedAfter || len(last) == 0 && still > QuietSaves {
			for slot := range lockSlots {
				if taken, err := l.take(ctx, name, slot, 0); taken || err != nil {
					return err
				}
			}
		}
	}
}

func (l *Lock) take(ctx context.Context, name string, slot, seconds int) (bool, error) {
	l.name, l.Slot = lockName(name, slot), slot
	return l.ask(ctx, "GET_LOCK(?, ?)", l.name, seconds)
}

// glance reads the position, without waiting out an outage.
func glance(ctx context.Context, store Store) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*SavePeriod)
	defer cancel()
	return store.LoadPosition(ctx)
}

// IsLocked reports whether a reader holds the store's lock or, if the store does not say which that is, any of the name's.
func IsLocked(ctx context.Context, s *server.Server, name string, store Store) (held bool, err error) {
	var names []any
	for slot := range lockSlots {
		names = append(names, lockName(name, slot))
	}
	if store != nil {
		if data, err := glance(ctx, store); err == nil {
			names = names[SlotOf(data):][:1]
		}
	}
	err = s.DB.QueryRowContext(ctx, "SELECT COALESCE("+strings.Repeat("IS_USED_LOCK(?), ", len(names))+"0) > 0", names...).Scan(&held)
	return held, err
}

// Hold keeps the connection from idling, and returns when the lock may be lost.
func (l *Lock) Hold(ctx context.Context) error {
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

func (l *Lock) ask(ctx context.Context, expression string, args ...any) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, server.Timeout)
	defer cancel()
	var answer sql.NullBool
	err := l.conn.QueryRowContext(ctx, "SELECT "+expression, args...).Scan(&answer)
	return answer.Bool, err
}

// Release closes the connection, where Close alone would return it to the pool.
func (l *Lock) Release() {
	_ = l.conn.Raw(func(any) error { return driver.ErrBadConn })
	_ = l.conn.Close()
}
