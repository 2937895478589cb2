package schema

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
)

var (
	unionPattern = regexp.MustCompile(`(?m)^\) .*?\bUNION=\(((?:` + quotedName + `[.,]?)+)\)`)
	tablePattern = regexp.MustCompile(quotedName + `(?:\.` + quotedName + `)?`)
)

// MayMerge reports whether the table is a MERGE table, or could be a part of one.
func (t *Table) MayMerge() bool { return strings.HasSuffix(strings.ToUpper(t.Engine), "MYISAM") }

// Merges lists the other tables through which a table's rows can be written: its
// parts if it is a MERGE table, and every MERGE table that includes it or one of those.
func Merges(ctx context.Context, db *sql.DB, table cdc.Table) ([]cdc.Table, error) {
	rows, err := NamedRows(ctx, db, "SELECT TABLE_SCHEMA AS db, TABLE_NAME AS name FROM information_schema.TABLES WHERE ENGINE = 'MRG_MyISAM'")
	if err != nil {
		return nil, fmt.Errorf("list the MERGE tables: %w", err)
	}
	parts := map[cdc.Table][]cdc.Table{}
	for _, row := range rows {
		merge := cdc.Table{Database: row["db"], Name: row["name"]}
		definition, err := ShowCreate(ctx, db, merge)
		if err != nil && (merge == table || !IsNoTable(err) && Refusal(err) == nil) {
			return nil, fmt.Errorf("read the parts of %s: %w", merge, err)
		}
		if union := unionPattern.FindStringSubmatch(definition); union != nil {
			for _, text := range tablePattern.FindAllString(union[1], -1) {
				parts[merge] = append(parts[merge], tableOf(text, merge.Database))
			}
		}
	}
	own, others := append([]cdc.Table{table}, parts[table]...), slices.Clone(parts[table])
	for merge, theirs := range parts {
		if merge != table && slices.ContainsFunc(theirs, func(part cdc.Table) bool { return slices.Contains(own, part) }) {
			others = append(others, merge)
		}
	}
	return others, nil
}
