//go:build !byaddress

package chaos_test

import (
	"context"
	"strings"
	"testing"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
)

// plainShop has its entries in one table.
type plainShop struct {
	place
	commits *record
}

func newPlainShop(t *testing.T, server *mysql) plainShop {
	server.source().Exec(t, "CREATE TABLE entries ("+entryColumns+"); CREATE TABLE labels ("+labelColumns+");"+
		"INSERT INTO entries "+firstEntries+"; INSERT INTO labels SELECT DISTINCT grp, 0 FROM entries")
	at := place{server, "entries", "labels"}
	return plainShop{at, newRecord(t, []*mysql{server}, func(ctx context.Context, _ *mysql) (map[rowID]row, error) {
		rows := map[rowID]row{}
		return rows, scanPlace(ctx, rows, at, "TRUE")
	})}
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
func (plainShop) probes() []probe       { return nil }
func (p plainShop) record() *record     { return p.commits }
func (plainShop) faults() []fault       { return nil }
func (plainShop) tableOn(*mysql) string { return "entries" }
func (plainShop) gather(*testing.T)     {}

func (p plainShop) write(ctx context.Context, w writer) error {
	return p.commits.commit(ctx, p.server, func(d *draft) {
		if w.IntN(5) == 0 {
			w.slide(d, p.place)
			w.tidy(d, p.place)
		} else {
			w.changeEntry(d, p.place, w.someID())
		}
		w.keepBusy(d, p.server)
	})
}

func (p plainShop) values(ctx context.Context, query string) (map[string]string, error) {
	return p.server.pairs(ctx, query)
}
