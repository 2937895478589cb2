package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/keytmpl"
	"github.com/rebuilder/rebuilder/internal/sqltext"
)

// Fingerprint is stored, so a field added to Spec must leave it alone while that field is unset.
func (b *Rule) Fingerprint() (ofValues, ofIdentity string) {
	values := []string{
		b.tableText(), fmt.Sprintf("%q %q", b.Keys, b.Columns), b.Where, b.Type,
		b.Value, b.Member, b.Score, b.OrderBy, strconv.Itoa(b.Split), b.Query,
	}
	values = slices.Concat(values, b.keyForm(), b.valueForm(), b.sourceForm())
	for _, d := range b.DependsOn {
		values = append(values, cmp.Or(d.Table, patternText(d.Tables)), d.Keys)
		for _, column := range slices.Sorted(maps.Keys(d.Map)) {
			values = append(values, column, d.Map[column])
		}
	}
	identity := slices.Concat(values, b.agreed())
	if b.Bloom != nil && (b.hasForeignRows() || b.HasTemplates() && b.Templates[0].HasSpellings()) {
		// A filter that an earlier release built lacks some of these keys.
		identity = append(identity, "every key")
	}
	return shortHash(values...), shortHash(identity...)
}

// home returns the rule's table on the first of its servers, and that server's database. An original server is always the first.
func (b *Rule) home() (table cdc.Table, database string) {
	set := b.sets[0]
	if len(set.servers) == 0 {
		return cdc.Table{}, ""
	}
	server := set.servers[0]
	if set.pattern == nil {
		if at := slices.IndexFunc(b.Shards, func(s *Shard) bool { return s.ID.Server == server.Name }); at >= 0 {
			return b.Shards[at].Definition.Table, server.Database
		}
	}
	return set.watched(server), server.Database
}

func (b *Rule) tableText() string {
	table, _ := b.home()
	return cmp.Or(patternText(b.Tables), table.String())
}

// patternText is empty without a pattern, and is otherwise the name of no table.
func patternText(expression string) string {
	if expression == "" {
		return ""
	}
	return "\x00" + expression
}

// sourceForm is empty unless a dependency has servers of its own. The rule's servers then do not show which tables it has.
func (b *Rule) sourceForm() []string {
	if !slices.ContainsFunc(b.DependsOn, func(d Dependency) bool { return len(d.Sources) > 0 }) {
		return nil
	}
	return slices.Sorted(slices.Values(Map(b.sets, func(s tableSet) string { return fmt.Sprintf("%q %q", s.watched(Server{}), IDs(s.servers)) })))
}

// IDs returns those of some servers.
func IDs(servers []Server) []string { return Map(servers, func(s Server) string { return s.ID }) }

// ServerIDs returns those of the servers that the rule's watermark waits for.
func (b *Rule) ServerIDs() []string { return IDs(b.Servers) }

// Databases returns that of each of the rule's servers, by id.
func (b *Rule) Databases() map[string]string {
	databases := map[string]string{}
	for _, s := range b.Servers {
		databases[s.ID] = s.Database
	}
	return databases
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
	if slices.ContainsFunc(b.Servers, func(s Server) bool { return s.ID != "" }) {
		parts = append(parts, fmt.Sprintf("servers %q", b.Databases()))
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
	table, database := b.home()
	sql := func(text string) string {
		if text == "" {
			return ""
		}
		if table.Name == database { // As a qualifier, the name may be either's.
			return database + " " + sqltext.Canonical(text, "")
		}
		return database + " " + sqltext.Canonical(text, database)
	}
	columns := b.Columns
	if !b.Compares() {
		columns = slices.Sorted(slices.Values(Map(columns, strings.ToLower)))
	}
	var dependencies []string
	for _, d := range b.DependsOn {
		dependencies = append(dependencies, fmt.Sprintf("%q %q %q", cmp.Or(patternText(d.Tables), tableNamed(d.Table, database).String()), sql(d.Keys), d.Map))
	}
	slices.Sort(dependencies)
	// A column without an alias is named by its text, white space included, and the name may be in the value.
	var unnamed []string
	if b.Rebuilds() && b.model != nil {
		unnamed, _ = Divide(b.model.source.results, func(name string) bool { return !slices.Equal(sqltext.Names(name), []string{name}) })
	}
	values := []string{
		b.tableText(), fmt.Sprintf("%q %q %q", columns, dependencies, unnamed), sql(b.Where), b.Type,
		b.Value, b.Member, b.Score, sql(b.OrderBy), strconv.Itoa(b.Split), sql(b.Query),
	}
	templates := Map(b.Keys, func(text string) string { return shortHash(append(b.keyForm(), text)...) })
	return Meaning{
		Values:    shortHash(slices.Concat(values, b.valueForm(), b.sourceForm())...),
		Templates: slices.Compact(slices.Sorted(slices.Values(templates))),
		Rest:      shortHash(b.agreed()...),
	}
}

func shortHash(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:8])
}
