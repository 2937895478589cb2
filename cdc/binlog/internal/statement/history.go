package statement

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/logpos"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// lockedPause is how long a table that was locked is left alone.
const lockedPause = 5 * time.Second

// history is what is known of a watched table's definition.
//
// The catalog shows today's, so a snapshot describes the table only from its horizon on: the
// binlog's end just after it was taken. A statement before the horizon may or may not show in
// it, and voids it. Until then there is the last definition, with each statement since applied.
type history struct {
	tracked  *definition // nil if it is not known
	snapshot *definition
	horizon  logpos.Coordinate
	// looked says that the catalog has been asked since the last statement.
	looked  bool
	retryAt time.Time
}

// MoveTo says where in the binlog the next statement lies.
func (c *Classifier) MoveTo(at logpos.Coordinate) { c.at = at }

// definitionOf returns a watched table's definition before the present statement, or nil.
func (c *Classifier) definitionOf(table cdc.Table) *definition {
	h := c.histories[table]
	if h.snapshot != nil && c.at.Reached(h.horizon) {
		return h.snapshot
	}
	return h.tracked
}

// track records a watched table's definition after the present statement, or that it is not known.
func (c *Classifier) track(table cdc.Table, d *definition) {
	c.histories[table] = history{tracked: d, retryAt: c.histories[table].retryAt}
}

// Forget drops what is known of a table's definition, or of every table's if it is zero.
func (c *Classifier) Forget(table cdc.Table) {
	if table == (cdc.Table{}) {
		clear(c.histories)
	} else {
		c.track(table, nil)
	}
}

// Learn takes a snapshot of each table that is new to the watch, or was altered since its last.
// Without snapshots, every column that a statement names counts as changed. End finds where the
// binlog ends. An error means that MySQL did not answer.
func (c *Classifier) Learn(ctx context.Context, watch cdc.Watch, end func(context.Context) (logpos.Coordinate, error)) error {
	maps.DeleteFunc(c.histories, func(table cdc.Table, _ history) bool { _, ok := watch[table]; return !ok })
	taken := map[cdc.Table]*definition{}
	for table := range watch {
		h := c.histories[table]
		if h.looked || time.Now().Before(h.retryAt) {
			continue
		}
		d, err := c.snapshot(ctx, table)
		switch {
		case schema.IsLocked(err):
			h.retryAt = time.Now().Add(lockedPause)
		case err != nil && !refused(err):
			return fmt.Errorf("read the definition of %s: %w", table, err)
		case d == nil:
			h.looked = true
		default:
			taken[table] = d
		}
		c.histories[table] = h
	}
	if len(taken) == 0 {
		return nil
	}
	horizon, err := end(ctx)
	if err != nil {
		return err
	}
	for table, d := range taken {
		c.histories[table] = history{tracked: c.histories[table].tracked, snapshot: d, horizon: horizon, looked: true}
	}
	return nil
}

func (c *Classifier) snapshot(ctx context.Context, table cdc.Table) (_ *definition, err error) {
	if c.charsets == nil {
		if c.charsets, err = loadCharacterSets(ctx, c.catalog.db, c.server); err != nil {
			return nil, err
		}
	}
	text, err := schema.ShowCreate(ctx, c.catalog.db, table)
	if err != nil {
		return nil, err
	}
	g := grammar{charsets: c.charsets, mariaDB: c.server.MariaDB, literals: "utf8mb4", session: session{explicitTimestamps: true}}
	d := g.definition(text)
	if d == nil || !slices.ContainsFunc(d.columns, hasQuestionMark) {
		return d, nil
	}
	described, err := schema.Describe(ctx, c.catalog.db, table)
	if err != nil {
		return nil, err
	}
	for i := range d.columns {
		if unsure := &d.columns[i]; hasQuestionMark(*unsure) {
			known, _ := described.Column(unsure.name)
			if unsure.members = known.Labels; len(known.Labels) == 0 || len(known.DoubtfulLabels) > 0 {
				unsure.members = []string{doubtfulMember}
			}
		}
	}
	return d, nil
}

// hasQuestionMark finds the members in which SHOW CREATE TABLE may have replaced a character, such as an emoji.
func hasQuestionMark(c column) bool {
	return slices.ContainsFunc(c.members, func(member string) bool { return strings.Contains(member, "?") })
}

// before returns the definition that the statement found under a name, or nil if that is not certain.
func (s *statement) before(table cdc.Table) *definition {
	table, watched := s.watched(table)
	if !watched || s.session.inParts || s.temporary.has(s.session.thread, table) {
		return nil
	}
	return s.definitionOf(table)
}

// lose says that the definition under a name is no longer known.
func (s *statement) lose(table cdc.Table) {
	if table, watched := s.watched(table); watched {
		s.Forget(table)
	}
}

func (s *statement) grammar() grammar {
	g := grammar{charsets: s.charsets, session: s.session, mariaDB: s.server.MariaDB}
	if client := s.server.Charsets[uint64(s.session.collation)]; client == s.server.Charsets[uint64(s.session.connectionCollation)] {
		g.literals = unalias(client)
	}
	return g
}
