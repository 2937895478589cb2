package statement

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/internal/schema"
)

const (
	// lockedPause is how long a table that was locked is left alone.
	lockedPause = 5 * time.Second
	// maxParsed bounds the definitions that are kept for look-alike tables to share.
	maxParsed = 256
	// Many tables are asked for in runs of runLength, over so many connections at once.
	runLength, connections = 64, 4
)

// Learnt has the [schema.Likeness] of some tables, as they were while the binlog grew from From to Horizon.
type Learnt struct {
	Likenesses    map[cdc.Table]string
	From, Horizon logpos.Coordinate
}

// Learn takes a snapshot of each table that is new to the list, or was altered since its last.
// Without snapshots, every column that a statement names counts as changed. An error means that MySQL did not answer.
func (c *Classifier) Learn(ctx context.Context, end End) (learnt Learnt, err error) {
	tables := c.dueTables()
	if len(tables) == 0 {
		return Learnt{}, nil
	}
	if learnt.From, err = end(ctx); err != nil {
		return Learnt{}, err
	}
	taken, err := c.snapshots(ctx, tables)
	if err != nil || len(taken) == 0 {
		return Learnt{}, err
	}
	if learnt.Horizon, err = end(ctx); err != nil {
		return Learnt{}, err
	}
	learnt.Likenesses = make(map[cdc.Table]string, len(taken))
	for table, d := range taken {
		c.histories[table] = history{tracked: c.histories[table].tracked, snapshot: d, horizon: learnt.Horizon}
		learnt.Likenesses[table] = d.likeness
		delete(c.due, table)
	}
	return learnt, nil
}

// dueTables walks the whole list only if it was replaced.
func (c *Classifier) dueTables() (tables []cdc.Table) {
	if c.reviewAll {
		c.reviewAll = false
		maps.DeleteFunc(c.histories, func(table cdc.Table, _ history) bool { return !c.list.Has(table) })
		maps.DeleteFunc(c.due, func(table cdc.Table, _ time.Time) bool { return !c.list.Has(table) })
		for _, table := range c.list.Tables(func(t cdc.Table) bool { return c.histories[t].snapshot == nil }) {
			c.askAgain(table)
		}
	}
	now := time.Now()
	for table, from := range c.due {
		if !now.Before(from) {
			tables = append(tables, table)
		}
	}
	return tables
}

// askAgain makes a snapshot due, without cutting short the pause after a lock.
func (c *Classifier) askAgain(table cdc.Table) {
	if _, ok := c.due[table]; !ok {
		c.due[table] = time.Time{}
	}
}

func (c *Classifier) snapshots(ctx context.Context, tables []cdc.Table) (_ map[cdc.Table]*definition, err error) {
	taken := map[cdc.Table]*definition{}
	for some := range slices.Chunk(tables, runLength*connections) {
		texts, errs := c.showAll(ctx, some)
		for i, table := range some {
			var d *definition
			if err = errs[i]; err == nil {
				d, err = c.snapshot(ctx, table, texts[i])
			}
			switch {
			case schema.IsLocked(err):
				c.due[table] = time.Now().Add(lockedPause)
			case err != nil && !refused(err):
				return nil, fmt.Errorf("read the definition of %s: %w", table, err)
			case d == nil:
				delete(c.due, table)
			default:
				taken[table] = d
			}
		}
	}
	return taken, nil
}

// showAll returns each table's text or error. A run ends where MySQL does not answer.
func (c *Classifier) showAll(ctx context.Context, tables []cdc.Table) (texts []string, errs []error) {
	texts, errs = make([]string, len(tables)), make([]error, len(tables))
	var runs sync.WaitGroup
	for first := 0; first < len(tables); first += runLength {
		runs.Go(func() {
			for i := first; i < min(first+runLength, len(tables)); i++ {
				if texts[i], errs[i] = schema.ShowCreate(ctx, c.catalog.db, tables[i]); errs[i] != nil && !refused(errs[i]) {
					return
				}
			}
		})
	}
	runs.Wait()
	return texts, errs
}

func (c *Classifier) snapshot(ctx context.Context, table cdc.Table, text string) (_ *definition, err error) {
	if c.charsets == nil {
		if c.charsets, err = loadCharacterSets(ctx, c.catalog.db, c.server); err != nil {
			return nil, err
		}
	}
	likeness := schema.Likeness(text)
	if d := c.parsed[likeness]; d != nil {
		return d, nil
	}
	g := grammar{charsets: c.charsets, mariaDB: c.server.MariaDB, literals: "utf8mb4", session: session{explicitTimestamps: true}}
	switch d := g.definition(text); {
	case d == nil:
		return nil, nil
	case slices.ContainsFunc(d.columns, hasQuestionMark):
		return c.withMembers(ctx, table, d)
	default:
		if len(c.parsed) == maxParsed {
			clear(c.parsed)
		}
		if d.likeness = likeness; likeness != "" {
			c.parsed[likeness] = d
		}
		return d, nil
	}
}

// withMembers takes from the catalog the members that the text could not show.
func (c *Classifier) withMembers(ctx context.Context, table cdc.Table, d *definition) (*definition, error) {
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
