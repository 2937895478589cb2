// Package tablepattern matches tables against a regular expression over database.table.
package tablepattern

import (
	"fmt"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rebuilder/rebuilder/cdc"
)

// longestName is MySQL's limit, in characters.
const longestName = 64

// Pattern is a compiled expression. It is safe for concurrent use.
type Pattern struct {
	text  string
	tree  *syntax.Regexp
	whole *regexp.Regexp
	// database and table are the parts on either side of the dot, each with the dot, so that assertions beside it keep their meaning.
	// They are nil unless every match has its dot in one place of the expression.
	database, table *regexp.Regexp
	// program is the whole, for an expression that has no such parts and for a database with a dot in its name.
	program *syntax.Prog
	groups  []string
}

// Groups holds the text of a match's named groups. One that took no part in the match is "".
type Groups map[string]string

// Compile reads an expression in Go's syntax, which must match the whole of database.table.
func Compile(text string) (*Pattern, error) {
	tree, err := parse(text)
	if err != nil {
		return nil, err
	}
	p := &Pattern{text: text, tree: tree}
	if p.whole, err = anchored(tree); err != nil {
		return nil, fmt.Errorf("is too complex: %w", err)
	}
	for _, name := range tree.CapNames() {
		if name != "" && !slices.Contains(p.groups, name) {
			p.groups = append(p.groups, name)
		}
	}
	if before, after, ok := cutAtDot(tree); ok { // None of these is more complex than the whole.
		dot := &syntax.Regexp{Op: syntax.OpLiteral, Rune: []rune{'.'}}
		p.database, _ = anchored(concat([]*syntax.Regexp{before, dot}))
		p.table, _ = anchored(concat([]*syntax.Regexp{dot, after}))
	}
	p.program, _ = syntax.Compile(tree.Simplify())
	return p, nil
}

func anchored(tree *syntax.Regexp) (*regexp.Regexp, error) {
	return regexp.Compile(`\A(?:` + tree.String() + `)\z`)
}

// String returns the expression as it was written.
func (p *Pattern) String() string { return p.text }

// Groups returns the names of its named groups, in order.
func (p *Pattern) Groups() []string { return p.groups }

// Matches reports whether a table is one of the pattern's. MySQL's own tables and [IsShadow] ones never are.
func (p *Pattern) Matches(t cdc.Table) bool {
	if p.needsParts(t) {
		return isOrdinary(t) && p.database.MatchString(t.Database+".") && p.table.MatchString("."+t.Name)
	}
	return isOrdinary(t) && p.whole.MatchString(t.String())
}

// needsParts reports whether a dot in a table's name could be taken for the one after its database.
func (p *Pattern) needsParts(t cdc.Table) bool {
	return p.database != nil && strings.Contains(t.Name, ".") && !strings.Contains(t.Database, ".")
}

// Match is Matches, and also returns the groups.
func (p *Pattern) Match(t cdc.Table) (Groups, bool) {
	switch {
	case isOrdinary(t) && !p.needsParts(t):
		return match(p.whole, t.String(), nil)
	case !p.Matches(t):
		return nil, false
	}
	groups, _ := match(p.database, t.Database+".", nil)
	return match(p.table, "."+t.Name, groups)
}

// MatchDatabase reports whether a table in a database may match, and returns those groups that the database alone decides.
func (p *Pattern) MatchDatabase(name string) (Groups, bool) {
	switch {
	case IsSystem(name):
		return nil, false
	case p.database == nil || strings.Contains(name, "."):
		return nil, mayBegin(p.program, name+".")
	}
	groups, ok := match(p.database, name+".", nil)
	maps.DeleteFunc(groups, func(group, text string) bool { return text == "" && p.table.SubexpIndex(group) >= 0 })
	return groups, ok
}

// match adds to the groups. Of several with one name, the first that has any text counts.
func match(re *regexp.Regexp, text string, groups Groups) (Groups, bool) {
	texts := re.FindStringSubmatch(text)
	for i, name := range re.SubexpNames() {
		if texts != nil && name != "" && groups[name] == "" {
			if groups == nil {
				groups = Groups{}
			}
			groups[name] = texts[i]
		}
	}
	return groups, texts != nil
}

func isOrdinary(t cdc.Table) bool {
	return t.Database != "" && t.Name != "" && !IsSystem(t.Database) && !IsShadow(t.Name)
}

// IsSystem reports whether a database is MySQL's own.
func IsSystem(database string) bool {
	return slices.Contains([]string{"mysql", "sys", "information_schema", "performance_schema"}, database)
}

var shadowName = regexp.MustCompile(`^_.+_(?:gho|ghc|ghk|del|new|old|chkpnt)$`)

// IsShadow reports whether a name is one that gh-ost, pt-online-schema-change or Spirit gives to the tables that it works with.
// The longest names lose their ending.
func IsShadow(name string) bool {
	return strings.HasPrefix(name, "_") && (shadowName.MatchString(name) || utf8.RuneCountInString(name) >= longestName)
}
