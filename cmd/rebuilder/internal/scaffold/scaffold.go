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

	"github.com/rebuilder/rebuilder/cdc/topics"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/keypattern"
	"github.com/rebuilder/rebuilder/internal/keytmpl"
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
	// Topics, if set, is what another producer's last messages show.
	Topics *topics.Sample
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
	// Format is that of another producer's topics, and Unseen lists the rules' tables that none of their last messages is about.
	Format string   `json:"format,omitempty"`
	Unseen []string `json:"unseen,omitempty"`
	// Examples are rules made from the schema alone, where no key led to one.
	Examples []Rule `json:"-"`
}

// Rule is a guess at a rule that only deletes.
type Rule struct {
	Name string `json:"name"`
	// Table is empty for a rule with Tables.
	Table  string `json:"table"`
	Tables string `json:"tables,omitempty"`
	Key    string `json:"key"`
	// KeyEncoding is java, or empty for keys that are text.
	KeyEncoding string `json:"key_encoding,omitempty"`
	Evidence    string `json:"evidence"`
	// Doubts are the reasons why the rule is left commented out.
	Doubts []string `json:"doubts,omitempty"`
	// Notes say what to know of its tables, whether it is on or not.
	Notes []string `json:"notes,omitempty"`
}

// Pattern counts the sampled keys of one shape.
type Pattern struct {
	Pattern     string `json:"pattern"`
	KeyEncoding string `json:"key_encoding,omitempty"`
	Keys        int64  `json:"keys"`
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
	var guesses []*guess
	for _, encoding := range []keytmpl.Encoding{keytmpl.Plain, keytmpl.Java} {
		m, texts := &matcher{catalog: tables, rdb: rdb, encoding: encoding}, textsIn(encoding, sample.Keys)
		found, err := m.matchAll(ctx, familiesOf(texts))
		if err != nil {
			return nil, err
		}
		takenTexts := textsIn(encoding, taken)
		for _, g := range found {
			g.encoding = encoding
			g.doubtOverreach(found, texts, takenTexts)
		}
		guesses = append(guesses, found...)
	}
	d.add(tables, guesses, o.Taken)
	if o.Topics != nil {
		d.noteUnseen(tables, o.Topics)
	}
	if len(d.Rules) == 0 && o.Owner == nil {
		d.Examples, err = tables.examples(ctx)
	}
	return d, err
}

// textsIn returns the text of those keys that are in an encoding. Keys are guessed at by their text.
func textsIn(encoding keytmpl.Encoding, keys []string) (texts []string) {
	for _, key := range keys {
		if text, in := keytmpl.Decode(key); in == encoding {
			texts = append(texts, text)
		}
	}
	return texts
}

func (d *Draft) add(tables *catalog, guesses []*guess, taken []string) {
	slices.SortStableFunc(guesses, func(a, b *guess) int {
		return cmp.Or(min(len(a.doubts), 1)-min(len(b.doubts), 1), cmp.Compare(b.keys, a.keys))
	})
	taken = slices.Clone(taken)
	for _, g := range guesses {
		if g.table == nil {
			d.Unmatched = append(d.Unmatched, Pattern{Pattern: g.pattern, KeyEncoding: keypattern.KeyEncoding(g.encoding), Keys: g.keys})
			continue
		}
		name := freeName(g.name(), taken)
		taken = append(taken, name)
		rule := Rule{Name: name, Key: g.key.text, KeyEncoding: keypattern.KeyEncoding(g.encoding), Evidence: g.evidence(), Doubts: g.doubts}
		tables.placeRule(&rule, g)
		d.Rules = append(d.Rules, rule)
	}
	// A rule may have got its first doubt with its tables.
	slices.SortStableFunc(d.Rules, func(a, b Rule) int { return min(len(a.Doubts), 1) - min(len(b.Doubts), 1) })
}

// Active counts the rules that are not commented out.
func (d *Draft) Active() int {
	return len(slices.DeleteFunc(slices.Clone(d.Rules), func(r Rule) bool { return len(r.Doubts) > 0 }))
}
