package consistency

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/rebuilder/rebuilder/cdc"
)

// Commits are those that some work is for.
type Commits struct {
	// Source is the name of their MySQL server in the config.
	Source string

	list []commit
	// server, offset and at are from the origin of the latest change.
	server string
	offset uint64
	at     time.Time
	// fine says that some time has a fraction of a second, untimed that one is missing, and gap that commits could not be read.
	fine, untimed, gap bool
}

type commit struct {
	hash uint32
	// micros is its Unix time by MySQL's clock.
	micros int64
}

// Note adds the commit of a change.
func (cs *Commits) Note(c *cdc.Change) {
	if o := &c.Origin; o.Offset == 0 || o.Offset != cs.offset || !o.Time.Equal(cs.at) {
		cs.add(c)
	}
}

func (cs *Commits) add(c *cdc.Change) {
	o := &c.Origin
	cs.server, cs.offset, cs.at = o.Server, o.Offset, o.Time
	cs.fine = cs.fine || o.Time.Nanosecond() != 0
	cs.untimed = cs.untimed || o.Time.IsZero()
	cs.gap = cs.gap || c.Op == cdc.OpUnknown && o.File == "" && o.GTID == ""
	next := commit{micros: o.Time.UnixMicro()}
	next.hash = uint32(scramble(identify(c, next.micros)))
	if cs.Source != "" {
		next.hash ^= uint32(xxhash.Sum64String(cs.Source))
	}
	if n := len(cs.list); n == 0 || cs.list[n-1] != next {
		cs.list = append(cs.list, next)
	}
}

// identify returns the same for all changes of a commit, in every process and release.
// Where a producer tells neither GTID nor position, each row stands for a commit.
func identify(c *cdc.Change, micros int64) uint64 {
	if c.Origin.GTID != "" {
		return xxhash.Sum64String(c.Origin.GTID)
	}
	id := scramble(uint64(micros)) ^ c.Origin.Offset
	if c.Origin.Offset == 0 {
		id ^= xxhash.Sum64String(c.Table.Name)
		for _, row := range [][]cdc.Value{c.Before, c.After} {
			for i := range row {
				id = scramble(id) ^ xxhash.Sum64String(row[i].Data)
			}
		}
	}
	return id
}

// scramble spreads numbers that lie close together over the whole range.
func scramble(n uint64) uint64 {
	const golden = 0x9e3779b97f4a7c15 // 2⁶⁴ over the golden ratio
	n = (n ^ n>>32) * golden
	n = (n ^ n>>29) * golden
	return n ^ n>>32
}

// Len counts them.
func (cs Commits) Len() int { return len(cs.list) }

// Since leaves out those that were surely made before a time.
func (cs Commits) Since(t time.Time) Commits {
	first := t.Truncate(time.Second).UnixMicro()
	cs.list = slices.DeleteFunc(slices.Clone(cs.list), func(c commit) bool { return c.micros < first && !cs.untimed })
	return cs
}
