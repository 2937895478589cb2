package tablepattern

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// cutAtDot divides an expression at the first literal dot that is in no group and no alternative.
func cutAtDot(tree *syntax.Regexp) (before, after *syntax.Regexp, found bool) {
	parts := []*syntax.Regexp{tree}
	if tree.Op == syntax.OpConcat {
		parts = tree.Sub
	}
	for i, part := range parts {
		if at := slices.Index(part.Rune, '.'); part.Op == syntax.OpLiteral && at >= 0 {
			return concat(slices.Concat(parts[:i], literal(part, part.Rune[:at]))), concat(slices.Concat(literal(part, part.Rune[at+1:]), parts[i+1:])), true
		}
	}
	return nil, nil, false
}

func literal(like *syntax.Regexp, runes []rune) []*syntax.Regexp {
	if len(runes) == 0 {
		return nil
	}
	return []*syntax.Regexp{{Op: syntax.OpLiteral, Flags: like.Flags, Rune: runes}}
}

func concat(parts []*syntax.Regexp) *syntax.Regexp {
	if len(parts) == 0 {
		return &syntax.Regexp{Op: syntax.OpEmptyMatch}
	}
	return &syntax.Regexp{Op: syntax.OpConcat, Sub: parts}
}

// Shape returns a regular expression, without anchors or groups, for every text that a named group can have.
func (p *Pattern) Shape(group string) string {
	var choices []string
	var visit func(re *syntax.Regexp, optional bool)
	visit = func(re *syntax.Regexp, optional bool) {
		if re.Op == syntax.OpCapture && re.Name == group {
			if choices = append(choices, plain(re).String()); optional {
				choices = append(choices, "")
			}
		}
		for _, sub := range re.Sub {
			visit(sub, optional || re.Op != syntax.OpConcat && re.Op != syntax.OpCapture && re.Op != syntax.OpPlus)
		}
	}
	visit(p.tree, false)
	return strings.Join(choices, "|")
}

// plain returns a copy without groups, and without assertions, which would mean something else within another expression.
func plain(re *syntax.Regexp) *syntax.Regexp {
	switch re.Op {
	case syntax.OpCapture:
		return plain(re.Sub[0])
	case syntax.OpBeginLine, syntax.OpEndLine, syntax.OpBeginText, syntax.OpEndText, syntax.OpWordBoundary, syntax.OpNoWordBoundary:
		return &syntax.Regexp{Op: syntax.OpEmptyMatch}
	}
	copied := *re
	copied.Sub = nil
	for _, sub := range re.Sub {
		copied.Sub = append(copied.Sub, plain(sub))
	}
	return &copied
}

var digits = regexp.MustCompile(`[0-9]+`)

// Beside returns an expression for the tables with a name, whatever numbers it has, in any database that the pattern may match.
// It may leave out a database that has a dot in its name.
func (p *Pattern) Beside(name string) string {
	database := `(?s:.*)`
	if before, _, ok := cutAtDot(p.tree); ok {
		database = `(?:` + plain(before).String() + `)`
	}
	return database + `\.` + digits.ReplaceAllLiteralString(regexp.QuoteMeta(name), `[0-9]+`)
}
