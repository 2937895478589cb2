package statement

import (
	"context"
	"database/sql"
	"strconv"
	"strings"

	"github.com/rebuilder/rebuilder/internal/schema"
)

// characterSet is what a server says of one.
type characterSet struct {
	defaultCollation string // "" if it cannot be known
	widest           int    // the bytes of a character
}

type characterSets map[string]characterSet

func loadCharacterSets(ctx context.Context, db *sql.DB, server schema.Server) (characterSets, error) {
	rows, err := schema.NamedRows(ctx, db, "SHOW CHARACTER SET")
	if err != nil {
		return nil, err
	}
	sets := characterSets{}
	for _, row := range rows {
		set := characterSet{defaultCollation: unalias(row["Default collation"])}
		set.widest, _ = strconv.Atoi(row["Maxlen"])
		if server.MariaDB && !strings.HasPrefix(server.Version, "10.") { // each session chooses its own
			set.defaultCollation = ""
		}
		sets[unalias(row["Charset"])] = set
	}
	return sets, nil
}

// encodingClauses are the CHARACTER SET and COLLATE of a column or a table.
type encodingClauses struct {
	charset, collation string
	binary             bool // the attribute BINARY
}

// read takes in one of them, if one comes next.
func (e *encodingClauses) read(c *clause) bool {
	into := &e.charset
	if c.accept("COLLATE") {
		into = &e.collation
	} else if !c.accept("CHARSET") && !c.acceptAll("CHARACTER", "SET") && !c.acceptAll("CHAR", "SET") {
		return false
	}
	c.accept("=")
	*into = unalias(c.word())
	return true
}

// collationOf returns the collation that the clauses choose, or "" if that cannot be known or is not one of text.
func (g grammar) collationOf(e encodingClauses, inherited string) string {
	var name string
	switch {
	case e.collation != "":
		name = e.collation
	case e.binary && e.charset != "":
		name = e.charset + "_bin"
	case e.binary:
		name = charsetOf(inherited) + "_bin"
	case e.charset == "":
		name = inherited
	case e.charset != "utf8mb4" || !g.session.otherUTF8Default:
		name = g.charsets[e.charset].defaultCollation
	}
	if _, known := g.charsets[charsetOf(name)]; !known || name == "binary" {
		return ""
	}
	return name
}

func charsetOf(collation string) string {
	charset, _, _ := strings.Cut(collation, "_")
	return charset
}

func unalias(name string) string {
	if charsetOf(name) == "utf8" {
		return "utf8mb3" + strings.TrimPrefix(name, "utf8")
	}
	return name
}
