package sqltext_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/sqltext"
)

func addQueries(f *testing.F) {
	for _, sql := range []string{
		"SELECT a, '{b}', `c``d` FROM shop.items WHERE id = {id} AND n = { `n` }; -- the end",
		"WITH t AS (SELECT * FROM t) SELECT CAST(a AS CHAR CHARSET latin2), f(@v) FROM t JOIN u USING (id) # {id}",
		`/*!80000 SELECT "it\"s" */ /*M!100500 , _latin2'x' COLLATE latin2_bin */`,
		"(SELECT JSON_VALUE(j, '$.a' RETURNING INT) FROM a) UNION SELECT 1 LIMIT 1;;",
		"SELECT 'open",
		"SELECT 1 /*! , 2; */",
		"SELECT 1 /*! , 2 /* two */ */",
	} {
		f.Add(sql)
	}
}

func tokens(sql string, dialect sqltext.Dialect) (all []sqltext.Token) {
	lexer := sqltext.NewLexer([]byte(sql), dialect)
	for token := lexer.Next(); token.Kind != sqltext.End; token = lexer.Next() {
		all = append(all, token)
	}
	return all
}

// FuzzLexer checks that tokens are pieces of the text, in order, and that each reads the same by itself.
func FuzzLexer(f *testing.F) {
	addQueries(f)
	f.Fuzz(func(t *testing.T, sql string) {
		for _, dialect := range []sqltext.Dialect{
			{},
			{ANSIQuotes: true, NoBackslashEscapes: true, Brackets: true, MariaDB: true},
			{Pair: func(first, second byte) bool { return first > 0x80 && second >= 0x40 }},
		} {
			end := 0
			for _, token := range tokens(sql, dialect) {
				require.GreaterOrEqual(t, token.Offset, end)
				require.Equal(t, token.Offset > end, token.Spaced)
				end = token.Offset + len(token.Text)
				require.Equal(t, sql[token.Offset:end], string(token.Text))
				if token.Kind != sqltext.Unclosed {
					require.Equal(t, []sqltext.Token{{Text: token.Text, Kind: token.Kind}}, tokens(string(token.Text), dialect))
				}
			}
		}
	})
}

// FuzzQuery checks that a rule's query, if it is accepted, can stand inside another, and that only tables in its text are reported.
func FuzzQuery(f *testing.F) {
	addQueries(f)
	f.Fuzz(func(t *testing.T, sql string) {
		dialect := sqltext.Dialect{MariaDB: true}
		has := func(sql string, test func(sqltext.Token) bool) bool {
			return slices.ContainsFunc(tokens(sql, dialect), test)
		}
		unclosed := func(token sqltext.Token) bool { return token.Kind == sqltext.Unclosed }
		query, _ := sqltext.Bind(sql)
		if has(sql, unclosed) {
			return
		}
		require.False(t, has(query, unclosed), "Bind gave %q", query)
		outer := tokens("("+query+")", dialect)
		require.Len(t, outer, len(tokens(query, dialect))+2, "Bind gave %q", query)

		described, err := sqltext.ParseSelect(query, "shop")
		if err != nil {
			return
		}
		for _, table := range described.Tables {
			require.Contains(t, query, strings.Split(table.Name, "`")[0])
		}
	})
}
