package gate

import (
	"bytes"
	"cmp"
	"time"

	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
)

// Target is what must be readable before some messages are passed on. The zero Target is nothing.
type Target struct {
	// Received is when the last of the messages was fetched.
	Received time.Time

	// gtids is a set. last is the GTID that ends it.
	gtids, last []byte
	// at lies inside the latest of the transactions that have a place, and no GTID of use.
	at logpos.Coordinate
	// blind says that some message has neither, and unread that one could not be read.
	blind, unread bool
	// newest is the latest time of any that has one of the two.
	newest time.Time
}

// IsEmpty reports whether there is nothing to wait for.
func (t *Target) IsEmpty() bool { return len(t.gtids) == 0 && t.at.File == "" && !t.blind && !t.unread }

// AddUnread adds a message, or a gap, that says nothing of its transaction.
func (t *Target) AddUnread() { t.unread = true }

// Add puts a message's transaction into a target.
func (g *Gate) Add(t *Target, m *envelope.Message) {
	switch {
	case m.Snapshot:
		return
	case len(t.last) > 0 && bytes.Equal(m.GTID, t.last): // as for all but the first row of a transaction
	case g.takesGTID(m):
		t.addGTID(m.GTID)
	case len(m.File) > 0:
		at := logpos.Coordinate{File: t.at.File, Offset: m.Offset + 1}
		if at.File != string(m.File) {
			at.File = string(m.File)
		}
		t.addPlace(at)
	default:
		t.blind = true
		return
	}
	if m.Time.After(t.newest) {
		t.newest = m.Time
	}
}

// takesGTID also makes sure that the text needs no escaping in SQL.
func (g *Gate) takesGTID(m *envelope.Message) bool {
	if !g.server.GTIDs || g.server.MariaDB {
		return false
	}
	for _, c := range m.GTID {
		if isWord := 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= ':'; !isWord && c != '-' && c != '_' && c != ',' && c != '\n' {
			return false
		}
	}
	return bytes.IndexByte(m.GTID, ':') > 0
}

func (t *Target) addGTID(gtid []byte) {
	colon := bytes.LastIndexByte(gtid, ':')
	switch {
	case bytes.HasPrefix(t.last, gtid[:colon+1]) && bytes.LastIndexByte(t.last, ':') == colon:
		t.gtids = append(t.gtids, gtid[colon:]...)
	case len(t.gtids) > 0:
		t.gtids = append(append(t.gtids, ','), gtid...)
	default:
		t.gtids = append(t.gtids, gtid...)
	}
	t.last = append(t.last[:0], gtid...)
}

func (t *Target) addPlace(at logpos.Coordinate) {
	if at.File != "" && !at.Before(t.at) {
		t.at = at
	}
}

// Merge adds a later target.
func (t *Target) Merge(next Target) {
	if len(t.gtids) > 0 && len(next.gtids) > 0 {
		t.gtids = append(t.gtids, ',')
	}
	t.gtids, t.last = append(t.gtids, next.gtids...), nil
	t.addPlace(next.at)
	t.blind, t.unread, t.Received = t.blind || next.blind, t.unread || next.unread, cmp.Or(next.Received, t.Received)
	if next.newest.After(t.newest) {
		t.newest = next.newest
	}
}
