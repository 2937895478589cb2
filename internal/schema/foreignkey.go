package schema

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
)

// Action is what a change to a parent row does to its children.
type Action uint8

// The actions. RESTRICT, and SET DEFAULT, which InnoDB treats alike, are NoAction.
const (
	NoAction Action = iota
	Cascade
	SetNull
)

// ForeignKey ties Columns of Child to ParentColumns of Parent.
type ForeignKey struct {
	Child, Parent          cdc.Table
	Columns, ParentColumns []string
	OnDelete, OnUpdate     Action
}

const (
	quotedName = "`(?:[^`]|``)+`"
	nameList   = `\(((?:` + quotedName + `(?:, ?)?)+)\)`
)

var (
	namePattern       = regexp.MustCompile(quotedName)
	foreignKeyPattern = regexp.MustCompile(`(?m)^  CONSTRAINT ` + quotedName + ` FOREIGN KEY ` + nameList +
		` REFERENCES ((?:` + quotedName + `\.?)+) ` + nameList + `([A-Z ]*)`)
)

// ForeignKeys lists the foreign keys that a table declares. It reads them from
// the table's definition, because MariaDB hides their actions in
// information_schema from a user who has only SELECT.
func ForeignKeys(ctx context.Context, db *sql.DB, child cdc.Table) ([]ForeignKey, error) {
	definition, err := ShowCreate(ctx, db, child)
	if IsNoTable(err) {
		err = fmt.Errorf("%w: %w", ErrNoTable, err)
	}
	if err != nil {
		return nil, fmt.Errorf("read the foreign keys of %s: %w", child, err)
	}
	return ForeignKeysIn(definition, child), nil
}

// ForeignKeysIn lists the foreign keys in the text that [ShowCreate] returned for a table.
func ForeignKeysIn(statement string, child cdc.Table) []ForeignKey {
	if !strings.Contains(statement, " FOREIGN KEY ") {
		return nil
	}
	var keys []ForeignKey
	for _, match := range foreignKeyPattern.FindAllStringSubmatch(statement, -1) {
		keys = append(keys, ForeignKey{
			Child:         child,
			Parent:        tableOf(match[2], child.Database),
			Columns:       unquoteAll(match[1]),
			ParentColumns: unquoteAll(match[3]),
			OnDelete:      actionOn("DELETE", match[4]),
			OnUpdate:      actionOn("UPDATE", match[4]),
		})
	}
	return keys
}

// tableOf reads a quoted name, which may leave out its database.
func tableOf(text, database string) cdc.Table {
	names := append([]string{database}, unquoteAll(text)...)
	return cdc.Table{Database: names[len(names)-2], Name: names[len(names)-1]}
}

func unquoteAll(list string) []string {
	names := namePattern.FindAllString(list, -1)
	for i, name := range names {
		names[i] = strings.ReplaceAll(name[1:len(name)-1], "``", "`")
	}
	return names
}

func actionOn(event, clauses string) Action {
	switch {
	case strings.Contains(clauses, "ON "+event+" CASCADE"):
		return Cascade
	case strings.Contains(clauses, "ON "+event+" SET NULL"):
		return SetNull
	default:
		return NoAction
	}
}

// LogsCascades reports whether the server logs the rows that foreign keys change in its own transactions.
// What it replicates, it logs as its source did.
func LogsCascades(ctx context.Context, db *sql.DB) (bool, error) {
	var native bool
	err := db.QueryRowContext(ctx, "SELECT @@GLOBAL.innodb_native_foreign_keys").Scan(&native)
	if hasCode(err, codeUnknownVariable) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("ask whether cascades are logged: %w", err)
	}
	return !native, nil
}
