package audit

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/keypattern"
	"github.com/rebuilder/rebuilder/internal/keyspace"
)

// census sorts keys into groups, in bounded memory.
type census struct {
	start     time.Time
	owner     func(key string) (rule string, ok bool)
	lasting   []string
	patterns  *keypattern.Groups[tally]
	named     map[Subject]*tally // the rules' keys, and rebuilder's own
	histogram histogram
}

// group is a finished tally.
type group struct {
	Subject
	*tally
}

func newCensus(start time.Time, o Options) *census {
	return &census{
		start: start, owner: o.Owner, lasting: o.Lasting,
		patterns: keypattern.New((*tally).merge), named: map[Subject]*tally{},
	}
}

func (c *census) add(keys []*key) {
	for _, k := range keys {
		if prefix, ok := ownPrefix(k.name); ok {
			// Filters are big and state has no TTL by design, so these are only counted.
			c.tallyOf(Subject{Pattern: prefix + keypattern.Text}).count(k)
			continue
		}
		var t *tally
		rule, owned := c.rule(k.name)
		if owned {
			t = c.tallyOf(Subject{Rule: rule})
		} else {
			t = c.patterns.Add(k.name)
		}
		t.count(k)
		// A rule gives a big collection a deadline in place of a TTL.
		t.judge(k, owned && (k.big && k.collection() || slices.Contains(c.lasting, rule)))
		if !k.expires.IsZero() {
			t.expiries.add(k.expires.Sub(c.start))
			c.histogram.add(k.expires.Sub(c.start))
		}
	}
}

func (c *census) rule(key string) (string, bool) {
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

func (c *census) tallyOf(subject Subject) *tally {
	if c.named[subject] == nil {
		c.named[subject] = &tally{}
	}
	return c.named[subject]
}

// groups returns the largest first.
func (c *census) groups() []group {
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
