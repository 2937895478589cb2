package logpos

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/rebuilder/rebuilder/internal/schema"
)

// GTID identifies a transaction. The zero GTID is that of a transaction that has none.
type GTID struct {
	Number int64

	// Source and Tag are set by MySQL.
	Source uuid.UUID
	Tag    mysql.Tag

	// Domain and Server are set by MariaDB.
	Domain, Server uint32
}

// String returns the GTID as its server writes it.
func (g GTID) String() string {
	if g.Number == 0 {
		return ""
	}
	text := make([]byte, 0, 96)
	if g.Source == uuid.Nil {
		text = append(strconv.AppendUint(text, uint64(g.Domain), 10), '-')
		text = append(strconv.AppendUint(text, uint64(g.Server), 10), '-')
	} else {
		text = append(schema.AppendUUID(text, g.Source), ':')
		if tag := g.Tag.String(); tag != "" {
			text = append(append(text, tag...), ':')
		}
	}
	return string(strconv.AppendInt(text, g.Number, 10))
}

// Set is the transactions up to some place in a binlog. Sets that are combined
// or compared must come from the same kind of server.
type Set struct {
	intervals mysql.MysqlGTIDSet
	// latest is MariaDB's notation, in which a GTID stands for all before it in its domain.
	latest []GTID
}

// ParseSet reads a MySQL GTID set, or a list of MariaDB GTIDs.
func ParseSet(text string, mariaDB bool) (*Set, error) {
	s := NewSet()
	if !mariaDB {
		return s, s.intervals.Update(text)
	}
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		var g GTID
		if _, err := fmt.Sscanf(item, "%d-%d-%d", &g.Domain, &g.Server, &g.Number); err != nil {
			return nil, fmt.Errorf("%q is not a MariaDB GTID: %w", item, err)
		}
		if g.Number != 0 { // which names no transaction, and has no text
			s.latest = append(s.latest, g)
		}
	}
	return s, nil
}

// NewSet returns an empty set.
func NewSet() *Set { return &Set{intervals: mysql.NewMysqlGTIDSet()} }

// Add puts in the next transaction of the log.
func (s *Set) Add(g GTID) {
	if g.Source == uuid.Nil {
		if i := s.domain(g.Domain); i >= 0 {
			s.latest[i] = g
		} else {
			s.latest = append(s.latest, g)
		}
		return
	}
	if have := s.intervals[g.Source][g.Tag]; len(have) > 0 && have[len(have)-1].Stop == g.Number {
		have[len(have)-1].Stop++
		return
	}
	s.intervals.AddGTIDWithTag(g.Source, g.Tag, g.Number)
}

// AddEarlier puts in transactions that come before those already in the set.
func (s *Set) AddEarlier(earlier *Set) {
	for source, tags := range earlier.intervals {
		if s.intervals[source] == nil {
			s.intervals[source] = map[mysql.Tag]mysql.IntervalSlice{}
		}
		for tag, intervals := range tags {
			s.intervals[source][tag] = append(s.intervals[source][tag], intervals...).Normalize()
		}
	}
	for _, g := range earlier.latest {
		if s.domain(g.Domain) < 0 {
			s.latest = append(s.latest, g)
		}
	}
}

// With returns a copy of the set that also holds g.
func (s *Set) With(g GTID) *Set {
	with := NewSet()
	with.AddEarlier(s)
	with.Add(g)
	return with
}

// Contains reports whether s has every transaction of other. For MariaDB, s must
// list the last GTID of each server in each domain, as gtid_binlog_state does.
func (s *Set) Contains(other *Set) bool {
	for _, want := range other.latest {
		if !slices.ContainsFunc(s.latest, func(g GTID) bool {
			return g.Domain == want.Domain && g.Server == want.Server && g.Number >= want.Number
		}) {
			return false
		}
	}
	return s.intervals.Contain(&other.intervals)
}

// Reached is Contains for two sets from one log, in which a MariaDB GTID stands for all before it in its domain.
func (s *Set) Reached(other *Set) bool {
	for _, want := range other.latest {
		if i := s.domain(want.Domain); i < 0 || s.latest[i].Number < want.Number {
			return false
		}
	}
	return s.intervals.Contain(&other.intervals)
}

// String returns the set as its server writes it. The text needs no escaping in SQL.
func (s *Set) String() string {
	if len(s.latest) == 0 {
		return s.intervals.String()
	}
	items := make([]string, len(s.latest))
	for i, g := range s.latest {
		items[i] = g.String()
	}
	return strings.Join(items, ",")
}

func (s *Set) domain(id uint32) int {
	return slices.IndexFunc(s.latest, func(g GTID) bool { return g.Domain == id })
}
