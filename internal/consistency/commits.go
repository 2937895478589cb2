package consistency

import (
	"math"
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
	// first is the time of the one that was noted first, in Unix microseconds.
	first int64
	// file and offset are from the origin of the latest change, and server from the first in that file.
	server, file string
	offset       uint64
	// fine says that some time has a fraction of a second, untimed that one is missing, and gap that commits could not be read.
	fine, untimed, gap bool
}

type commit struct {
	hash uint32
	// after is its time less the first's. One that is over half an hour away is taken to be that far.
	after int32
}

// micros returns a commit's Unix time by MySQL's clock.
func (cs *Commits) micros(c commit) int64 { return cs.first + int64(c.after) }

// Note adds the commit of a change.
func (cs *Commits) Note(c *cdc.Change) {
	if c.Origin.Offset == 0 || c.Origin.Offset != cs.offset || c.Origin.File != cs.file {
		cs.add(c)
	}
}

func (cs *Commits) add(c *cdc.Change) {
	o := &c.Origin
	if cs.offset = o.Offset; len(cs.list) == 0 || o.File != cs.file {
		cs.server, cs.file = o.Server, o.File
	}
	if o.Time.Nanosecond() != 0 {
		cs.fine = true
	} else if o.Time.IsZero() {
		cs.untimed = true
	}
	cs.gap = cs.gap || o.File == "" && o.GTID == "" && c.Op == cdc.OpUnknown
	micros, n := o.Time.UnixMicro(), len(cs.list)
	if n == 0 {
		cs.first = micros
	}
	next := commit{hash: uint32(scramble(identify(c, micros))), after: int32(min(max(micros-cs.first, math.MinInt32), math.MaxInt32))}
	if cs.Source != "" {
		next.hash ^= uint32(xxhash.Sum64String(cs.Source))
	}
	if n > 0 && cs.list[n-1] == next {
		return
	}
	if n == cap(cs.list) { // By itself, append would copy a backlog's batch many times over.
		cs.list = slices.Grow(cs.list, 1+3*n)
	}
	cs.list = append(cs.list, next)
}

// identify returns the same for all changes of a commit, in every process and release.
// Only the binlog gives microseconds, and with them the transaction's offset.
// Where a producer tells neither GTID nor position, each row stands for a commit.
func identify(c *cdc.Change, micros int64) uint64 {
	if micros%1000 == 0 && c.Origin.GTID != "" {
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
	cs.list = slices.DeleteFunc(slices.Clone(cs.list), func(c commit) bool { return cs.micros(c) < first && c.after < math.MaxInt32 && !cs.untimed })
	return cs
}
