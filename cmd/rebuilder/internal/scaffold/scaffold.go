// Package scaffold guesses rules from a schema and the keys that are in Redis,
// and writes them as a commented config. It changes no server.
package scaffold

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/keypattern"
)

// maxFamilies bounds the queries made, and the length of the file.
const maxFamilies = 200

// Options says what to look at.
type Options struct {
	Database string
	// Sample is how many keys to scan, and Rate how many in a second. A Rate of zero lifts the limit.
	Sample, Rate int
	// Owner, if set, names the rule that a key has already, and Taken lists those rules' names.
	Owner func(key string) (rule string, ok bool)
	Taken []string
}

// Draft is what was guessed. Its JSON form is documented.
type Draft struct {
	// Sampled counts the keys looked at, and Complete says that those were all.
	Sampled  int  `json:"sampled"`
	Complete bool `json:"complete"`
	// Rules has those without doubts first.
	Rules []Rule `json:"rules"`
	// Unmatched lists the patterns of keys that fit no table.
	Unmatched []Pattern `json:"unmatched"`
	// Examples are rules made from the schema alone, where no key led to one.
	Examples []Rule `json:"-"`
}

// Rule is a guess at a rule that only deletes.
type Rule struct {
	Name     string `json:"name"`
	Table    string `json:"table"`
	Key      string `json:"key"`
	Evidence string `json:"evidence"`
	// Doubts are the reasons why the rule is left commented out.
	Doubts []string `json:"doubts,omitempty"`
}

// Pattern counts the sampled keys of one shape.
type Pattern struct {
	Pattern string `json:"pattern"`
	Keys    int64  `json:"keys"`
}

// Guess samples Redis, and looks for the table and columns behind each family of keys.
func Guess(ctx context.Context, db *sql.DB, rdb redis.UniversalClient, o Options) (*Draft, error) {
	tables, err := openCatalog(ctx, db, o.Database)
	if err != nil {
		return nil, fmt.Errorf("read the schema: %w", err)
	}
	sample, err := keypattern.TakeSample(ctx, rdb, o.Sample, o.Rate)
	if err != nil {
		return nil, fmt.Errorf("scan Redis: %w", err)
	}
	d := &Draft{Sampled: len(sample.Keys), Complete: sample.Complete, Rules: []Rule{}, Unmatched: []Pattern{}}
	var taken []string
	if o.Owner != nil {
		sample.Keys = slices.DeleteFunc(sample.Keys, func(key string) bool {
			_, owned := o.Owner(key)
			if owned {
				taken = append(taken, key)
			}
			return owned
		})
	}
	m := &matcher{catalog: tables, rdb: rdb}
	guesses, err := m.matchAll(ctx, familiesOf(sample.Keys))
	if err != nil {
		return nil, err
	}
	for _, g := range guesses {
		g.doubtOverreach(guesses, sample.Keys, taken)
	}
	d.add(guesses, o.Taken)
	if len(d.Rules) == 0 && o.Owner == nil {
		d.Examples, err = tables.examples(ctx)
	}
	return d, err
}

func (d *Draft) add(guesses []*guess, taken []string) {
	slices.SortStableFunc(guesses, func(a, b *guess) int {
		return cmp.Or(min(len(a.doubts), 1)-min(len(b.doubts), 1), cmp.Compare(b.keys, a.keys))
	})
	taken = slices.Clone(taken)
	for _, g := range guesses {
		if g.table == nil {
			d.Unmatched = append(d.Unmatched, Pattern{g.pattern, g.keys})
			continue
		}
		name := freeName(g.name(), taken)
		taken = append(taken, name)
		d.Rules = append(d.Rules, Rule{Name: name, Table: g.table.Name, Key: g.template, Evidence: g.evidence(), Doubts: g.doubts})
	}
}

// Active counts the rules that are not commented out.
func (d *Draft) Active() int {
	return len(slices.DeleteFunc(slices.Clone(d.Rules), func(r Rule) bool { return len(r.Doubts) > 0 }))
}
