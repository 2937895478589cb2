package audit

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/keypattern"
	"github.com/rebuilder/rebuilder/internal/keyspace"
)

// inventory sorts keys into groups, in bounded memory.
type inventory struct {
	start      time.Time
	owner      func(key string) (rule string, ok bool)
	persistent []string
	patterns   *keypattern.Groups[groupStats]
	named      map[Subject]*groupStats // the rules' keys, and rebuilder's own
	histogram  histogram
}

// group is a finished groupStats.
type group struct {
	Subject
	*groupStats
}

func newInventory(start time.Time, o Options) *inventory {
	return &inventory{
		start: start, owner: o.Owner, persistent: o.Persistent,
		patterns: keypattern.New((*groupStats).merge), named: map[Subject]*groupStats{},
	}
}

func (c *inventory) add(keys []*key) {
	for _, k := range keys {
		if prefix, ok := ownPrefix(k.name); ok {
			// Filters are big and state has no TTL by design, so these are only counted.
			c.statsOf(Subject{Pattern: prefix + keypattern.Text}).count(k)
			continue
		}
		var t *groupStats
		rule, owned := c.rule(k.name)
		if owned {
			t = c.statsOf(Subject{Rule: rule})
		} else {
			t = c.patterns.Add(k.name)
		}
		t.count(k)
		// A rule gives a big collection a deadline in place of a TTL.
		t.judge(k, owned && (k.big && k.collection() || slices.Contains(c.persistent, rule)))
		if !k.expires.IsZero() {
			t.expiries.add(k.expires.Sub(c.start))
			c.histogram.add(k.expires.Sub(c.start))
		}
	}
}

func (c *inventory) rule(key string) (string, bool) {
	if c.owner == nil {
		return "", false
	}
	return c.owner(key)
}

func ownPrefix(key string) (string, bool) {
	for _, prefix := range []string{keyspace.OwnPrefix, keyspace.LockPrefix} {
		if strings.HasPrefix(key, prefix) {
			return prefix, true
		}
	}
	return "", false
}

func (c *inventory) statsOf(subject Subject) *groupStats {
	if c.named[subject] == nil {
		c.named[subject] = &groupStats{}
	}
	return c.named[subject]
}

// groups returns the largest first.
func (c *inventory) groups() []group {
	var groups []group
	for subject, t := range c.named {
		groups = append(groups, group{subject, t})
	}
	for _, g := range c.patterns.List() {
		groups = append(groups, group{Subject{Pattern: cmp.Or(g.Pattern, `""`)}, g.Value})
	}
	slices.SortFunc(groups, func(a, b group) int {
		return cmp.Or(cmp.Compare(b.bytes, a.bytes), cmp.Compare(b.keys, a.keys), cmp.Compare(a.String(), b.String()))
	})
	return groups
}

func (g group) summary() Group {
	return Group{Subject: g.Subject, Keys: g.keys, Bytes: g.bytes, WithoutTTL: g.persistent, Types: g.types}
}
