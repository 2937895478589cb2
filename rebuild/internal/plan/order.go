package plan

import (
	"cmp"
	"math/big"
	"strconv"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/sqltext"
)

// sortKey selects something that sorts in Go as one term of an ordering does in MySQL.
type sortKey struct {
	sql                 string
	numeric, descending bool
	// collated says that a value begins with the name of its collation and a space.
	collated bool
	// breaksTie says that the rule's order_by lacks the term, so that any fixed order will do.
	breaksTie bool
}

// bindSortKeys prepares for merging the ordered rows of several tables.
func (b *binder) bindSortKeys() {
	terms := sqltext.Terms(b.source.orderBy)
	if !b.rule.Sharded || !b.Rebuilds() || len(terms) == 0 {
		return
	}
	expressions := Map(terms, func(t sqltext.Term) string { return t.Expression })
	result, _ := b.describe("order_by", "SELECT "+strings.Join(expressions, ", ")+" FROM "+b.source.from, 0, append(b.read, b.Definition.Table)...)
	for i, c := range result.columns {
		key := sortKey{sql: expressions[i], numeric: c.Type.Kind() == cdc.Number || c.Type == schema.Decimal, descending: terms[i].Descending}
		key.breaksTie = i >= len(sqltext.Terms(b.OrderBy))
		switch c.Type {
		case schema.Text:
			key.sql, key.collated = "CONCAT(CAST(COLLATION("+key.sql+") AS BINARY), ' ', WEIGHT_STRING("+key.sql+"))", true
		case schema.Enum, schema.Set, schema.Time:
			key.sql, key.numeric = "("+key.sql+") + 0", true
		case schema.JSON:
			if !key.breaksTie {
				b.report.add("order_by", "the rows of several tables cannot be merged by a JSON value; CAST it to a number, a time or text")
			}
		}
		b.source.sortKeys = append(b.source.sortKeys, key)
	}
}

// IsOrdered reports whether a value depends on the order of the table's rows.
func (s *Shard) IsOrdered() bool { return len(s.source.sortKeys) > 0 }

// Rank is a row's place in the order of its key's rows.
type Rank []rankTerm

type rankTerm struct {
	null, descending bool
	text             string
	number           *big.Rat
	// scale is the same for terms that can be compared. It is empty if it does not matter.
	scale string
}

// CutRank takes a row of a query with [Selection.Ranked], and returns the row without its rank.
func (s *Shard) CutRank(row []cdc.Value) ([]cdc.Value, Rank) {
	keys := s.source.sortKeys
	row, values := row[:len(row)-len(keys)], row[len(row)-len(keys):]
	rank := make(Rank, len(keys))
	for i, v := range values {
		rank[i] = rankTerm{null: v.Kind == cdc.Null, descending: keys[i].descending, text: v.Data}
		if keys[i].numeric && !rank[i].null {
			rank[i].number, _ = new(big.Rat).SetString(v.Data)
		}
		switch key := keys[i]; {
		case key.breaksTie || rank[i].null:
		case key.collated:
			rank[i].scale, _, _ = strings.Cut(v.Data, " ")
		default:
			rank[i].scale = strconv.FormatBool(key.numeric)
		}
	}
	return row, rank
}

// Compare orders rows as MySQL would. NULL comes first.
func (r Rank) Compare(other Rank) int {
	for i := range min(len(r), len(other)) {
		a, b, order := r[i], other[i], 0
		switch {
		case a.null && b.null:
		case a.null:
			order = -1
		case b.null:
			order = 1
		case a.number != nil && b.number != nil:
			order = a.number.Cmp(b.number)
		default:
			order = cmp.Compare(a.text, b.text)
		}
		if a.descending {
			order = -order
		}
		if order != 0 {
			return order
		}
	}
	return 0
}

// Scales has what the ranks of one key are measured in, for each term.
type Scales []string

// Admit reports whether a rank can be compared with those before it. It cannot if its table has another collation, or text for a number.
func (s *Scales) Admit(r Rank) bool {
	for i, term := range r {
		if i == len(*s) {
			*s = append(*s, "")
		}
		if (*s)[i] = cmp.Or((*s)[i], term.scale); term.scale != "" && term.scale != (*s)[i] {
			return false
		}
	}
	return true
}

// Bytes counts those of its text.
func (r Rank) Bytes() (n int) {
	for _, term := range r {
		n += len(term.text)
	}
	return n
}
