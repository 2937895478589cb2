package statement

import "github.com/rebuilder/rebuilder/cdc"

// maxTemporary bounds the set: a server that crashes logs no DROP for its temporary tables.
const maxTemporary = 10_000

// temporaryTables remembers the temporary tables of each connection, which no
// catalog shows. Forgetting one costs a sweep. It is never taken as proof that a
// watched table was spared, since a restarted server reuses connection ids.
type temporaryTables map[temporaryTable]bool

type temporaryTable struct {
	thread uint32
	table  cdc.Table
}

func (t temporaryTables) add(thread uint32, table cdc.Table) {
	if len(t) >= maxTemporary {
		clear(t)
	}
	t[temporaryTable{thread, table}] = true
}

func (t temporaryTables) remove(thread uint32, table cdc.Table) {
	delete(t, temporaryTable{thread, table})
}

func (t temporaryTables) has(thread uint32, table cdc.Table) bool {
	return t[temporaryTable{thread, table}]
}
