//go:build !byaddress

package chaos_test

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
)

// plainShop has its entries in one table.
type plainShop struct{ server *mysql }

func newPlainShop(t *testing.T, server *mysql) plainShop {
	server.source().Exec(t, "CREATE TABLE entries ("+entryColumns+"); CREATE TABLE labels ("+labelColumns+");"+
		"INSERT INTO entries "+firstEntries+"; INSERT INTO labels SELECT DISTINCT grp, 0 FROM entries")
	return plainShop{server}
}

func (plainShop) rules() string {
	return strings.NewReplacer("ENTRIES_WHERE", "table: entries, where:", "ENTRIES", "table: entries").Replace(shopRules) + `
- name: join
  table: entries
  key: "join:{id}"
  rebuild: always
  ttl: none
  recheck: 0s
  type: string
  value: label
  query: SELECT e.id, l.label FROM entries e JOIN labels l ON l.grp = e.grp
  depends_on: [{table: labels, keys: "SELECT id FROM entries WHERE grp = {grp}"}]`
}

func (plainShop) truths() []rig.Truth {
	return []rig.Truth{{Pattern: "join:*", Query: "SELECT CONCAT('join:', id), label FROM entries JOIN labels USING (grp)", Complete: true}}
}

func (plainShop) kinds() []keyKind      { return nil }
func (plainShop) faults() []fault       { return nil }
func (plainShop) tableOn(*mysql) string { return "entries" }
func (plainShop) gather(*testing.T)     {}

func (p plainShop) write(ctx context.Context, random *rand.Rand, first *atomic.Int64, value int) error {
	if random.IntN(5) == 0 {
		last := int(first.Add(1) - 1)
		return p.server.exec(ctx, addLabel("labels", last+window)+addEntry("entries", last+window)+dropEntries("entries", last))
	}
	from := int(first.Load())
	return p.server.exec(ctx, randomWrite(random, "entries", "labels", from+random.IntN(window), from+random.IntN(window), value))
}

func (p plainShop) values(ctx context.Context, query string) (map[string]string, error) {
	return p.server.pairs(ctx, query)
}
