package keytmpl

import (
	"math"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/keyspace"
)

// A pattern is what a template with a * gives for one row: a glob, as for SCAN MATCH, in which only those * are special.
// It is text, whatever the template's encoding.

// AnyPattern stands for the patterns of a key that has too many to list. No template gives it.
const AnyPattern = "*"

// maxPatterns bounds those that one key is listed under.
const maxPatterns = 32

// pattern fills the placeholders with texts.
func (t *Template) pattern(texts []string) string {
	var b strings.Builder
	b.WriteString(keyspace.Escape(t.prefix))
	for i, p := range t.placeholders {
		if p.isStar() {
			b.WriteByte('*')
		} else {
			b.WriteString(keyspace.Escape(texts[i]))
		}
		b.WriteString(keyspace.Escape(p.suffix))
	}
	return b.String()
}

func (t *Template) renderPattern(values []cdc.Value) (pattern string, ok bool) {
	texts := make([]string, len(t.placeholders))
	for i, p := range t.placeholders {
		if p.isStar() {
			continue
		}
		text, ok := p.appendValue(nil, values[p.column])
		if !ok {
			return "", false
		}
		texts[i] = string(text)
	}
	return t.pattern(texts), true
}

// Patterns returns every pattern of the template that matches a key: card:a:b:c is one of card:*:b:c and of card:*:c.
// It returns none for a key that k does not own, and only [AnyPattern] where there are too many to list.
func (k *Key) Patterns(name string) (patterns []string) {
	key, encoded := k.template.encoding.Text(name)
	rest, ok := strings.CutPrefix(key, k.template.prefix)
	if !encoded || !ok || !k.template.wildcard {
		return nil
	}
	m := &matcher{Key: k, want: math.MaxInt, texts: make([]string, len(k.shapes))}
	m.visit = func(texts []string) {
		m.effort += len(key)
		if pattern := k.template.pattern(texts); !slices.Contains(patterns, pattern) {
			patterns = append(patterns, pattern)
		}
		if len(patterns) > maxPatterns {
			m.effort += maxEffort
		}
	}
	switch m.divide(0, rest); {
	case m.effort > maxEffort && k.Owns(name):
		return []string{AnyPattern}
	case m.found == 0:
		return nil
	}
	return patterns
}

// Pieces returns the plain text before, between and after the * of a pattern.
func Pieces(pattern string) (pieces []string) {
	var piece []byte
	for i := 0; i < len(pattern); i++ {
		switch {
		case pattern[i] == '*':
			pieces, piece = append(pieces, string(piece)), piece[:0]
			continue
		case pattern[i] == '\\' && i+1 < len(pattern):
			i++
		}
		piece = append(piece, pattern[i])
	}
	return append(pieces, string(piece))
}

// AsPrefix returns the text before a pattern's *, if it has only one and ends in it.
func AsPrefix(pattern string) (prefix string, ok bool) {
	pieces := Pieces(pattern)
	return pieces[0], len(pieces) == 2 && pieces[1] == ""
}

// CommonPattern returns one that matches whatever any of some patterns does.
func CommonPattern(patterns []string) string {
	if len(patterns) == 1 {
		return patterns[0]
	}
	common := Pieces(patterns[0])[0]
	for _, pattern := range patterns {
		common = keyspace.CommonStart(common, Pieces(pattern)[0])
	}
	return keyspace.Escape(common) + "*"
}

// Example returns a name with the template's literal text, for asking what an ACL allows.
func (t *Template) Example() string {
	text := t.prefix
	for _, p := range t.placeholders {
		text += "1" + p.suffix
	}
	return t.encoding.Name(text)
}
