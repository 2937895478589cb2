package main

import (
	"context"
	"database/sql"
	"fmt"
	"runtime"
	"strings"

	"github.com/rebuilder/rebuilder/internal/localserver"
)

// tablesInDatabase is how many tables of a set share a database.
const tablesInDatabase = 64

// shards is the rows of items, dealt out in turn to some tables. So neighbouring ids are in different tables.
type shards struct {
	db *sql.DB
	// prefix begins the names of its databases.
	prefix       string
	tables, rows int
	// version is what the latest write set.
	version int
}

// withShardedMySQL returns a bench with a MySQL of its own, whose caches have room for so many tables, until the line ends.
// Its results are lost, so a line records them in b.
func (b *bench) withShardedMySQL(ctx context.Context, tables int) (*bench, error) {
	// Each of the table cache's instances has a copy of every table that its connections use.
	const instances, spare = 16, 2000
	own := &bench{options: b.options, redis: b.redis, rdb: b.rdb}
	server, err := localserver.StartMySQL(ctx, "9", append(mysqlSettings(),
		fmt.Sprint("--table-definition-cache=", tables+spare), fmt.Sprint("--tablespace-definition-cache=", tables+spare),
		fmt.Sprint("--innodb-open-files=", tables+spare), fmt.Sprint("--open-files-limit=", tables+3*spare),
		fmt.Sprint("--max-connections=", tables+spare))...) // It is also the size of the dictionary's cache of tables.
	if err != nil {
		return nil, err
	}
	own.mysql, b.atEnd = server, append(b.atEnd, server.Close, own.endLine)
	if own.db, err = createDatabase(ctx, server.Addr()); err != nil {
		return nil, err
	}
	own.atEnd = append(own.atEnd, func() { _ = own.db.Close() })
	// At its start, MySQL would cut this down to half of the files that it may open, though the copies share one.
	return own, execute(ctx, own.db, fmt.Sprint("SET GLOBAL table_open_cache = ", instances*(tables+spare/10)))
}

// createShards copies the first rows of items.
func createShards(ctx context.Context, db *sql.DB, prefix string, tables, rows int) (*shards, error) {
	s := &shards{db: db, prefix: prefix, tables: tables, rows: rows}
	return s, inChunks(ctx, 2*runtime.NumCPU(), tables, tablesInDatabase, func(first, end int) error {
		statements := []string{"CREATE DATABASE " + s.database(first)}
		for n := first; n < end; n++ {
			statements = append(statements, "CREATE TABLE "+s.table(n)+" LIKE items", fmt.Sprintf(
				"INSERT INTO %s SELECT items.* FROM (SELECT n FROM %s) each_one STRAIGHT_JOIN items ON id = n * %d + %d WHERE id < %d",
				s.table(n), numbers(rows/tables+1), tables, n, rows))
		}
		return execute(ctx, db, statements...)
	})
}

func (s *shards) database(id int) string {
	return fmt.Sprint(s.prefix, "_", id%s.tables/tablesInDatabase)
}

// table names that of a row.
func (s *shards) table(id int) string {
	return fmt.Sprintf("%s.items_%02d", s.database(id), id%s.tables%tablesInDatabase)
}

// rule is itemRule for these tables. A lone table is named, as it would be by a site that has one.
func (s *shards) rule() string {
	tables := `tables: '` + s.prefix + `_\d+\.items_\d+'`
	if s.tables == 1 {
		tables = "table: " + s.table(0)
	}
	return strings.Replace(itemRule, "table: items", tables, 1)
}

// write updates every row, with a statement for each and 100 to a transaction.
func (s *shards) write(ctx context.Context) error {
	s.version++
	return inChunks(ctx, runtime.NumCPU(), s.rows, 100, func(first, end int) error {
		var statements strings.Builder
		for id := first; id < end; id++ {
			fmt.Fprintf(&statements, "UPDATE %s SET version = %d WHERE id = %d;", s.table(id), s.version, id)
		}
		return execute(ctx, s.db, "BEGIN;"+statements.String()+"COMMIT")
	})
}

// touch updates one row.
func (s *shards) touch(ctx context.Context, id int) error {
	return execute(ctx, s.db, fmt.Sprintf("UPDATE %s SET stock = stock + 1 WHERE id = %d", s.table(id), id))
}

// requireShardsLoaded fails unless each key in a range holds its row, byte for byte.
func (b *bench) requireShardsLoaded(ctx context.Context, s *shards, from, to int) error {
	want := map[string]string{}
	for id := from; id < min(to, from+s.tables); id++ {
		if err := readItems(ctx, s.db, s.table(id), byRange(from, to), func(key string, value []byte) { want[key] = string(value) }); err != nil {
			return err
		}
	}
	return inChunks(ctx, 2, to-from, pipelineKeys, func(first, end int) error { return b.requireValues(ctx, keys(from+first, from+end), want) })
}
