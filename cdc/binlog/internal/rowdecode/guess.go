package rowdecode

import (
	"cmp"
	"maps"

	"github.com/rebuilder/rebuilder/cdc"
)

// position is a place in the binlog.
type position struct {
	file   string
	offset uint64
}

func positionOf(o cdc.Origin) position { return position{o.File, o.Offset} }

// before orders files by their number, which gains a digit after 999999.
func (p position) before(q position) bool {
	return cmp.Or(cmp.Compare(len(p.file), len(q.file)), cmp.Compare(p.file, q.file), cmp.Compare(p.offset, q.offset)) < 0
}

// guesses records how far ahead of the rows the catalog may have been.
//
// DDL is logged before the catalog shows it. So a catalog that named rows shows
// no DDL from beyond the binlog's end as it stood just after the catalog was
// read. DDL before that horizon may have misled the decoder; later DDL cannot have.
//
// The record does not outlive the process:
//
//	reader 1 misnames a row, saves a position between the row and the DDL, and dies
//	reader 2 meets the DDL without having named any row
//
// So a decoder that resumes takes the binlog's end as the horizon of every table.
type guesses struct {
	inherited position
	byTable   map[cdc.Table]position
	latest    position // the latest of all the above
	kept      int      // the size of byTable when it was last pruned
}

func (g *guesses) note(t cdc.Table, horizon position) {
	if g.byTable[t].before(horizon) {
		g.byTable[t] = horizon
	}
	if g.latest.before(horizon) {
		g.latest = horizon
	}
}

// prune drops the horizons that reading has passed, whenever their number has doubled.
func (g *guesses) prune(at position) {
	if len(g.byTable) > 2*g.kept {
		maps.DeleteFunc(g.byTable, func(_ cdc.Table, horizon position) bool { return !at.before(horizon) })
		g.kept = len(g.byTable)
	}
}

func (g *guesses) reach(t cdc.Table, at position) bool {
	if t == (cdc.Table{}) {
		return at.before(g.latest)
	}
	return at.before(g.inherited) || at.before(g.byTable[t])
}
