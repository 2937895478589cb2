package scaffold

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/internal/keytmpl"
	"github.com/rebuilder/rebuilder/internal/schema"
)

const probeTimeout = 30 * time.Second

// try settles on the template over some columns that gives the most samples from
// real rows. It leaves g without a key if the columns' types cannot give them.
func (g *guess) try(ctx context.Context, db *sql.DB, columns []string) error {
	for _, name := range columns {
		column, _ := g.table.Column(name)
		g.columns = append(g.columns, column)
	}
	g.explain()
	g.unindexed = !isIndexed(g.table, columns)
	for _, transform := range []string{"", "lower", "uuid"} {
		template, key := g.bind(transform)
		if key == nil || g.key != nil && template == g.template {
			continue
		}
		hits, err := g.probe(ctx, db, key)
		if err != nil {
			return err
		}
		if g.key == nil || hits > g.hits {
			g.template, g.key, g.hits = template, key, hits
		}
	}
	return nil
}

// bind applies a transform to the columns that take it, and pads the numbers that the keys do. The key is nil unless it owns most samples.
func (g *guess) bind(transform string) (string, *keytmpl.Key) {
	placeholders := g.columnNames()
	for i, c := range g.columns {
		if transform == "lower" && c.Type == schema.Text || transform == "uuid" && keytmpl.TakesUUID(c) {
			placeholders[i] += "|" + transform
		} else if width := g.widths[i]; width > 0 && keytmpl.TakesPad(c) {
			placeholders[i] += "|pad:" + strconv.Itoa(width)
		}
	}
	text := g.family.template(placeholders)
	template, err := keytmpl.Parse(text)
	if err != nil || !slices.Equal(template.Columns(), g.columnNames()) {
		return "", nil
	}
	key, err := template.Bind(g.columns)
	if err != nil || 2*len(owned(key, g.samples)) < len(g.samples) {
		return "", nil
	}
	return text, key
}

func owned(key *keytmpl.Key, keys []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(k string) bool { return !key.Owns(k) })
}

// probe counts the samples that a row gives. It asks by an index, for one row each.
func (g *guess) probe(ctx context.Context, db *sql.DB, key *keytmpl.Key) (int, error) {
	var quoted, selects, asked []string
	var args []any
	for _, c := range g.columns {
		quoted = append(quoted, schema.Quote(c.Name))
	}
	one := "(SELECT " + strings.Join(quoted, ", ") + " FROM " + schema.QuoteTable(g.table.Table) + " WHERE " + strings.Join(quoted, " = ? AND ") + " = ? LIMIT 1)"
	for _, sample := range g.samples {
		if values, ok := key.Values(sample); ok && len(values) > 0 {
			made, _ := key.Render(values)
			selects, asked = append(selects, one), append(asked, made)
			for i, c := range g.columns {
				args = append(args, c.Arg(values[i]))
			}
		}
	}
	if len(selects) == 0 || g.unindexed {
		return 0, nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	rows, err := schema.Query(ctx, db, strings.Join(selects, " UNION ALL "), args...)
	if err != nil {
		return 0, err
	}
	defer rows.Close() //nolint:errcheck // Err has it.
	hits := 0
	for rows.Next() {
		// The collation also finds rows whose keys would be spelt otherwise.
		if made, ok := key.Render(rows.Values()); ok && slices.Contains(asked, made) {
			hits++
		}
	}
	return hits, rows.Err()
}
