package scaffold

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keytmpl"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// matcher finds the likeliest guess for each family.
type matcher struct {
	*catalog
	rdb redis.UniversalClient
	// encoding is that in which Redis holds the families' keys.
	encoding keytmpl.Encoding
}

func (m *matcher) matchAll(ctx context.Context, families []*family) ([]*guess, error) {
	guesses, err := m.matchTenants(ctx, families)
	if err == nil {
		guesses, err = m.matchWidened(ctx, guesses)
	}
	if err == nil {
		guesses, err = m.matchVariants(ctx, guesses, (*guess).tellingOutline)
	}
	if err != nil {
		return nil, err
	}
	return m.matchVariants(ctx, guesses, (*guess).otherOutlines)
}

// matchWidened tries sku:AB-{n} and sku:CD-{n} as one family, and so user:ann and user:bob.
func (m *matcher) matchWidened(ctx context.Context, guesses []*guess) ([]*guess, error) {
	var widened []string
	loose := map[string][]*family{}
	for _, g := range guesses {
		if pattern, ok := g.widened(); ok && !g.verified() && !strings.Contains(pattern, "*") {
			if loose[pattern] = append(loose[pattern], g.family); len(loose[pattern]) == 1 {
				widened = append(widened, pattern)
			}
		}
	}
	for _, pattern := range widened {
		g, err := m.match(ctx, merge(pattern, loose[pattern], loose[pattern][0].open))
		if err != nil {
			return nil, err
		}
		if g.verified() && len(g.columns) == len(g.wordsBefore) {
			guesses = slices.DeleteFunc(guesses, func(narrow *guess) bool { return slices.Contains(loose[pattern], narrow.family) })
			guesses = append(guesses, g)
		}
	}
	return guesses, nil
}

// matchOrNarrow also tries the text that a family's ids all begin with as part of its name.
func (m *matcher) matchOrNarrow(ctx context.Context, f *family) (*guess, error) {
	if strings.Contains(f.pattern, "*") { // A template cannot have one as text.
		return &guess{family: f}, nil
	}
	g, err := m.match(ctx, f)
	narrow := f.narrowed()
	if err != nil || g.verified() || narrow == nil {
		return g, err
	}
	if better, err := m.match(ctx, narrow); err != nil || better.verified() {
		return better, err
	}
	return g, nil
}

func (m *matcher) match(ctx context.Context, f *family) (*guess, error) {
	candidates, err := m.candidates(ctx, f)
	if err != nil || len(candidates) == 0 {
		return &guess{family: f}, err
	}
	stored, err := inspect(ctx, m.rdb, m.encoding, f.samples)
	if err != nil {
		return nil, fmt.Errorf("look at keys in Redis: %w", err)
	}
	if stored.index { // Deleting one would hide the keys that it lists from their library.
		return &guess{family: f, stored: stored}, nil
	}
	for _, g := range candidates {
		g.stored = stored
	}
	slices.SortStableFunc(candidates, func(a, b *guess) int { return b.compare(a) })
	best := candidates[0]
	best.weigh(candidates[1:], m.database)
	return best, nil
}

// candidates tries each table that the key names, and each set of tables.
func (m *matcher) candidates(ctx context.Context, f *family) ([]*guess, error) {
	all, covered, err := m.shardedCandidates(ctx, f)
	if err != nil {
		return nil, err
	}
	for _, name := range m.names {
		named, whole, ok := f.namesTable(name)
		if !ok || covered[name] {
			continue
		}
		table, err := m.table(ctx, m.home(name))
		if err != nil {
			return nil, err
		}
		if table == nil {
			continue
		}
		found, err := m.tryColumns(ctx, guess{family: f, table: table, named: named, whole: whole})
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return m.preferHome(all), nil
}

// tryColumns tries the indexes of a guess's table.
func (m *matcher) tryColumns(ctx context.Context, blank guess) (all []*guess, err error) {
	for _, columns := range append(columnChoices(blank.table, blank.columnHoles()), blank.unindexedChoices()...) {
		g := new(blank)
		if err := g.try(ctx, m.db, columns); err != nil {
			return nil, fmt.Errorf("look for rows in %s: %w", blank.table.Table, schema.Redact(err))
		}
		if g.key != nil {
			all = append(all, g)
		}
	}
	return all, nil
}
