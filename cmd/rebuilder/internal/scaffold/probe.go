package scaffold

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/keytmpl"
	"github.com/rebuilder/rebuilder/internal/schema"
)

const probeTimeout = 30 * time.Second

// template is a key template, bound to a guess's columns and groups.
type template struct {
	*keytmpl.Key
	text string
	// placeholders names them in the order of the key's values.
	placeholders []string
}

// finds is what the rows say of the samples.
type finds struct {
	// hits counts the samples that a row gives. None is looked for where that would read the whole table.
	hits      int
	collision *collision
}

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
		key := g.bind(transform)
		if key == nil || g.key != nil && key.text == g.key.text {
			continue
		}
		found, err := g.probe(ctx, db, key)
		if err != nil {
			return err
		}
		if g.key == nil || found.hits > g.hits {
			g.key, g.finds = key, found
		}
	}
	return nil
}

// bind applies a transform to the columns that take it, and pads the numbers that the keys do. It returns nil unless the template owns most samples.
func (g *guess) bind(transform string) *template {
	placeholders := g.columnNames()
	for i, c := range g.columns {
		if transform == "lower" && c.Type == schema.Text || transform == "uuid" && keytmpl.TakesUUID(c) {
			placeholders[i] += "|" + transform
		} else if width := g.widths[i]; width > 0 && keytmpl.TakesPad(c) {
			placeholders[i] += "|pad:" + strconv.Itoa(width)
		}
	}
	text := g.template(placeholders)
	parsed, err := keytmpl.Parse(text)
	if err != nil {
		return nil
	}
	columns, ok := g.columnsFor(parsed.Columns())
	if !ok {
		return nil
	}
	key, err := parsed.Bind(columns)
	if err != nil {
		return nil
	}
	if t := (&template{key, text, parsed.Columns()}); 2*len(g.owned(t, g.samples)) >= len(g.samples) {
		return t
	}
	return nil
}

// columnsFor is false unless a template's placeholders are the guess's columns, in order, and its groups.
func (g *guess) columnsFor(placeholders []string) (columns []schema.Column, ok bool) {
	left := g.columns
	for _, name := range placeholders {
		if at := g.groupNamed(name); at >= 0 {
			columns = append(columns, g.groups[at].column(g.shards))
		} else if len(left) > 0 && left[0].Name == name {
			columns, left = append(columns, left[0]), left[1:]
		}
	}
	return columns, len(columns) == len(placeholders) && len(columns) == len(g.columns)+len(g.groups)
}

// owned returns those of some keys that a template owns. A tenant's name has no colon.
func (g *guess) owned(t *template, keys []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		if !t.Owns(key) {
			return true
		}
		v, _ := g.valuesIn(t, key)
		return strings.Contains(strings.Join(v.groups, ""), ":")
	})
}

// question is a sample that says which row it is for, and the key that such a row makes.
type question struct {
	keyValues
	made string
}

func (g *guess) ask(key *template) (asked []question) {
	for _, sample := range g.samples {
		if v, ok := g.valuesIn(key, sample); ok {
			made, _ := g.render(key, v)
			asked = append(asked, question{v, made})
		}
	}
	return asked
}

// probe counts the samples that a row gives. In one table it asks by an index, for one row each.
func (g *guess) probe(ctx context.Context, db *sql.DB, key *template) (found finds, err error) {
	switch {
	case len(g.columns) == 0 || g.unindexed:
		return found, nil
	case g.shards != nil:
		return g.searchShards(ctx, db, key)
	}
	var args []any
	quoted, asked := g.quotedColumns(), g.ask(key)
	for _, a := range asked {
		args = append(args, g.args(a.keyValues)...)
	}
	one := "(SELECT " + strings.Join(quoted, ", ") + " FROM " + schema.QuoteTable(g.table.Table) + " WHERE " + anyOf(quoted, 1) + " LIMIT 1)"
	err = eachRow(ctx, db, slices.Repeat([]string{one}, len(asked)), args, func(row []cdc.Value) {
		// The collation also finds rows whose keys would be spelt otherwise.
		made, ok := key.Render(row)
		found.hits += count(ok && slices.ContainsFunc(asked, func(a question) bool { return a.made == made }))
	})
	return found, err
}

func (g *guess) quotedColumns() (quoted []string) {
	for _, c := range g.columns {
		quoted = append(quoted, schema.Quote(c.Name))
	}
	return quoted
}

func (g *guess) args(v keyValues) (args []any) {
	for i, c := range g.columns {
		args = append(args, c.Arg(v.columns[i]))
	}
	return args
}

// eachRow runs some SELECTs as one query.
func eachRow(ctx context.Context, db *sql.DB, selects []string, args []any, visit func([]cdc.Value)) error {
	if len(selects) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	rows, err := schema.Query(ctx, db, strings.Join(selects, " UNION ALL "), args...)
	if err != nil {
		return err
	}
	defer rows.Close() //nolint:errcheck // Err has it.
	for rows.Next() {
		visit(rows.Values())
	}
	return rows.Err()
}
