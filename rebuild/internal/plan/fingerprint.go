package plan

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rebuilder/rebuilder/internal/keytmpl"
	"github.com/rebuilder/rebuilder/internal/sqltext"
)

// Fingerprint is stored, so a field added to Spec must leave it alone while that field is unset.
func (b *Rule) Fingerprint() (ofValues, ofIdentity string) {
	values := []string{
		b.Definition.String(), fmt.Sprintf("%q %q", b.Keys, b.Columns), b.Where, b.Type,
		b.Value, b.Member, b.Score, b.OrderBy, strconv.Itoa(b.Split), b.Query,
	}
	values = slices.Concat(values, b.keyForm(), b.valueForm())
	for _, d := range b.DependsOn {
		values = append(values, d.Table, d.Keys)
		for _, column := range slices.Sorted(maps.Keys(d.Map)) {
			values = append(values, column, d.Map[column])
		}
	}
	identity := slices.Concat(values, b.agreed())
	if b.Bloom != nil && (b.source.foreignRows || b.HasTemplates() && b.Templates[0].HasSpellings()) {
		// A filter that an earlier release built lacks some of these keys.
		identity = append(identity, "every key")
	}
	return shortHash(values...), shortHash(identity...)
}

// keyForm is empty for keys that are text.
func (b *Rule) keyForm() []string {
	if b.KeyEncoding == keytmpl.Java {
		return []string{"java keys"}
	}
	return nil
}

// valueForm is empty without a loader. A loader that has only moved makes the same values.
func (b *Rule) valueForm() []string {
	if b.Loader != nil {
		return []string{"a loader"}
	}
	return nil
}

// agreed lists what workers must agree on beside keys and values.
func (b *Rule) agreed() []string {
	parts := []string{b.Rebuild, strconv.FormatBool(b.Bloom != nil)}
	if b.Rebuild == Always {
		// Keys are renewed by the new TTL, so they must be loaded with it.
		parts = append(parts, b.TTL.String(), fmt.Sprint(b.Jitter))
	}
	return parts
}

// Meaning is like Fingerprint, and is stored too, but stays the same when the rule is only written in another way.
type Meaning struct {
	Values    string
	Templates []string
	Rest      string
}

// Meaning returns the rule's.
func (b *Rule) Meaning() Meaning {
	names := Catalog{Database: b.database}
	sql := func(text string) string {
		if text == "" {
			return ""
		}
		if b.Definition.Name == b.database { // As a qualifier, the name may be either's.
			return b.database + " " + sqltext.Canonical(text, "")
		}
		return b.database + " " + sqltext.Canonical(text, b.database)
	}
	columns := b.Columns
	if !b.Compares() {
		columns = slices.Sorted(slices.Values(Map(columns, strings.ToLower)))
	}
	var dependencies []string
	for _, d := range b.DependsOn {
		dependencies = append(dependencies, fmt.Sprintf("%q %q %q", names.name(d.Table), sql(d.Keys), d.Map))
	}
	slices.Sort(dependencies)
	// A column without an alias is named by its text, white space included, and the name may be in the value.
	var unnamed []string
	if b.Rebuilds() {
		unnamed, _ = Divide(b.source.results, func(name string) bool { return !slices.Equal(sqltext.Names(name), []string{name}) })
	}
	values := []string{
		b.Definition.String(), fmt.Sprintf("%q %q %q", columns, dependencies, unnamed), sql(b.Where), b.Type,
		b.Value, b.Member, b.Score, sql(b.OrderBy), strconv.Itoa(b.Split), sql(b.Query),
	}
	templates := Map(b.Keys, func(text string) string { return shortHash(append(b.keyForm(), text)...) })
	return Meaning{
		Values:    shortHash(append(values, b.valueForm()...)...),
		Templates: slices.Compact(slices.Sorted(slices.Values(templates))),
		Rest:      shortHash(b.agreed()...),
	}
}

func shortHash(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:8])
}
