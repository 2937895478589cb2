package plan

import (
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/scope"
	"github.com/rebuilder/rebuilder/internal/tablepattern"
)

// isGroup reports whether a template's column is a named group of the table's name.
func isGroup(c schema.Column) bool { return c.Shape != "" }

// byGroups finds a rule's own shards by the text of some groups.
type byGroups struct {
	names []string
	// fold says of each whether case is ignored.
	fold   []bool
	shards map[string][]*Shard
}

func indexByGroups(shards []*Shard, names []string, fold func(name string) bool) byGroups {
	x := byGroups{names: names, fold: Map(names, fold), shards: map[string][]*Shard{"": shards}}
	if len(names) > 0 {
		for _, s := range shards {
			id := x.id(func(name string) string { text, _ := s.group(name); return text })
			x.shards[id] = append(x.shards[id], s)
		}
	}
	return x
}

func (x byGroups) id(textOf func(name string) string) (id string) {
	for i, name := range x.names {
		text := textOf(name)
		if x.fold[i] {
			text = strings.ToLower(text)
		}
		id += text + "\x00"
	}
	return id
}

// index works out what follows from the rule's shards.
func (b *Rule) index() {
	b.holders = make([]byGroups, len(b.Keys))
	for _, t := range b.Templates {
		groups, _ := Divide(t.Columns, isGroup)
		b.holders[t.index] = indexByGroups(b.Shards, ColumnNames(groups), t.Text.FoldsCase)
	}
	for _, set := range b.sets {
		shared, _ := Divide(b.sets[0].groups(), func(name string) bool { return hasName(set.groups(), name) })
		if b.partners == nil { // The rule's own tables have none.
			shared = nil
		}
		b.partners = append(b.partners, indexByGroups(b.Shards, shared, func(string) bool { return false }))
	}
	b.tracksMembers = b.model != nil && !slices.ContainsFunc(b.Shards, func(s *Shard) bool { return !s.IsMisfit() && !s.tracksMembers() })
	for _, s := range b.Shards {
		for _, t := range s.Templates {
			if !slices.Contains(b.Templates, t) && !slices.Contains(b.Variants, t) {
				b.Variants = append(b.Variants, t)
			}
		}
	}
}

// Holders returns the shards that could have the rows of a template's key, in order. Keys with the same ones have the same id.
func (b *Rule) Holders(t *Template, k Key) (id string, shards []*Shard) {
	x := b.holders[t.index]
	id = x.id(func(name string) string {
		return k.Rows.Values[slices.IndexFunc(t.Columns, func(c schema.Column) bool { return c.Name == name })].Data
	})
	return id, x.shards[id]
}

// partnersOf returns the rule's own shards that agree with a dependency's in the groups that both have.
func (b *Rule) partnersOf(dependency *Shard) []*Shard {
	x := b.partners[dependency.ID.Set]
	return x.shards[x.id(func(name string) string { text, _ := dependency.group(name); return text })]
}

// ShardsOn returns those on a server, with the dependencies'.
func (b *Rule) ShardsOn(server string) []*Shard {
	on, _ := Divide(b.shards, func(s *Shard) bool { return s.ID.Server == server })
	return on
}

// Shard returns the rule's own that is at a place, or nil.
func (b *Rule) Shard(at Place) *Shard { return b.shard(0, at) }

func (b *Rule) shard(set int, at Place) *Shard {
	for _, s := range b.watchers[at] {
		if s.ID.Set == set && s.Definition.Table == at.Table {
			return s
		}
	}
	return nil
}

// IsIn reports whether the shard may have rows for some tenants, as [scope.Scope.Tenants] gives them.
func (s *Shard) IsIn(tenants []tablepattern.Groups) bool {
	return slices.ContainsFunc(tenants, func(tenant tablepattern.Groups) bool {
		for name, text := range tenant {
			// A template that folds case gives the keys of the one to the other.
			if own, ok := s.group(name); ok && !strings.EqualFold(own, text) {
				return false
			}
		}
		return true
	})
}

// PatternsIn returns patterns, as text, that match all of a template's keys in a scope of tenants.
func (t *Template) PatternsIn(part scope.Scope) []string {
	tenants := part.Tenants()
	return slices.Compact(Map(tenants, func(tenant tablepattern.Groups) string {
		return t.PatternFor(Map(t.Columns, func(c schema.Column) cdc.Value {
			if text, ok := groupIn(tenant, c.Name); ok && isGroup(c) {
				return cdc.Value{Kind: cdc.Text, Data: text}
			}
			return cdc.Value{}
		}))
	}))
}

// Chunks divides keys among attempts. The keys of one table stay together, and a chunk has those of only one server, which it names if it is known.
func (b *Rule) Chunks(keys []Key) (chunks []Chunk) {
	var order []*Shard
	byShard := map[*Shard][]Key{}
	if !b.Sharded && len(keys) > 0 {
		order, byShard[b.model] = []*Shard{b.model}, keys
		keys = nil
	}
	for _, k := range keys {
		if byShard[k.Rows.From] == nil {
			order = append(order, k.Rows.From)
		}
		byShard[k.Rows.From] = append(byShard[k.Rows.From], k)
	}
	open, tables := map[string]int{}, map[string]int{}
	for _, shard := range order {
		server := b.serverOf(shard)
		for run := range slices.Chunk(byShard[shard], b.KeysPerQuery()) {
			if at, ok := open[server]; ok && len(chunks[at].Keys)+len(run) <= b.KeysPerQuery() && tables[server] < tablesPerChunk {
				chunks[at].Keys = append(chunks[at].Keys, run...)
				tables[server]++
			} else {
				chunks, open[server], tables[server] = append(chunks, Chunk{server, run}), len(chunks), 1
			}
		}
	}
	return chunks
}

// tablesPerChunk keeps an attempt, which asks one table after another, well within its deadline.
const tablesPerChunk = 16

// AnyServer is that of a [Chunk] whose rows may be on several.
const AnyServer = "*"

// Chunk is the keys of one attempt.
type Chunk struct {
	Server string
	Keys   []Key
}

func (b *Rule) serverOf(from *Shard) string {
	switch {
	case from != nil:
		return from.ID.Server
	case len(b.Servers) == 1:
		return b.Servers[0].Name
	}
	return AnyServer
}
