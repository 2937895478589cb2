//go:build !byaddress

package chaos_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// shop is how the rows are kept. The test's SQL always calls them entries, wherever they are.
type shop interface {
	// rules returns shopRules and its own, for which it has truths. Of their keys, the application fills the kinds.
	rules() string
	truths() []rig.Truth
	kinds() []keyKind
	faults() []fault
	// tableOn names a table of entries that a server always has.
	tableOn(*mysql) string
	// probes are for the rules that entryProbes lacks.
	probes() []probe
	// write makes a random change, and may slide the window. All of that is in the record.
	write(context.Context, writer) error
	record() *record
	// values runs a query for keys and their values.
	values(ctx context.Context, query string) (map[string]string, error)
	// gather brings the rows to where the rig runs the truths.
	gather(*testing.T)
}

// firstEntries selects the rows of the first window.
var firstEntries = "SELECT id, id DIV 8, id % 7, id FROM (SELECT n AS id FROM " + testenv.Numbers(window) + " numbers) n"

const (
	// window is how many ids are in use. It slides, so the table stays small, and a row changes
	// seldom enough that a lost change is rarely made good by a later one.
	window = 400
	// groupSize is about how many rows share a key. Groups grow past bigkeyLimits and shrink below them.
	groupSize    = 8
	bigkeyLimits = "{members: 4}"
	// plainRecheck is the recheck of the rule "plain".
	plainRecheck = time.Second

	entryColumns = "id INT PRIMARY KEY, grp INT NOT NULL, who INT NOT NULL, points INT NOT NULL, KEY (grp)"
	labelColumns = "grp INT PRIMARY KEY, label INT NOT NULL"

	// No key expires, and only the rule that needs a recheck has one: either would hide a lost change.
	// LOADER stands for the application's endpoint, and ENTRIES for the tables and the rows of them that count.
	shopRules = `
- {name: leased, ENTRIES, key: "leased:{id}", bloom: true, recheck: 0s}
- {name: plain, ENTRIES, key: "plain:{id}", recheck: 1s}
- {name: page, ENTRIES, key: "page:{grp}:*", recheck: 0s}
- {name: card, ENTRIES, key: "card:*:{id}:*", recheck: 0s}
- {name: hashed, ENTRIES, key: ["hashed:{id|sha256}", "total"], recheck: 0s}
- {name: hot, ENTRIES_WHERE who > 0, key: "hot:{id}", rebuild: hot, columns: [points], ttl: none, recheck: 0s}
- {name: cached, ENTRIES, key: "cached:{id}", rebuild: cached, type: string, value: points, ttl: 90d, recheck: 0s}
- {name: row, ENTRIES, key: "row:{id}", rebuild: always, type: hash, columns: [who, points], ttl: 90d, recheck: 0s}
- {name: set, ENTRIES, key: "set:{grp}", rebuild: always, type: set, member: who, ttl: 90d, recheck: 0s}
- {name: zset, ENTRIES, key: "zset:{grp}", rebuild: always, type: zset, member: id, score: points, ttl: none, recheck: 0s}
- {name: list, ENTRIES, key: "list:{grp}", rebuild: always, type: list, member: id, order_by: points DESC, ttl: none, recheck: 0s}
- {name: split, ENTRIES, key: "split:{grp}", rebuild: always, type: hash, member: id, value: points, split: 2, ttl: none, recheck: 0s}
- {name: served, ENTRIES, key: "served:{id}", rebuild: hot, loader: LOADER, notify: evictions, ttl: none, recheck: 0s}
- {name: java, ENTRIES, key: "java:{id|pad:6}", key_encoding: java, rebuild: always, loader: LOADER, ttl: none, recheck: 0s}`
)

// The keys that the application fills, each as k, with their values as v.
const (
	leasedRows = "SELECT CONCAT('leased:', id) AS k, points AS v FROM entries"
	plainRows  = "SELECT CONCAT('plain:', id) AS k, points AS v FROM entries"
	pageRows   = "SELECT CONCAT('page:', grp, ':', who % 2) AS k, SUM(points) AS v FROM entries GROUP BY k"
	// Each of these keys can be split in two ways.
	cardRows   = "SELECT CONCAT('card:pt:', id % 3, ':', id, ':small') AS k, points AS v FROM entries"
	hashedRows = "SELECT CONCAT('hashed:', SHA2(id, 256)) AS k, points AS v FROM entries"
	totalRows  = "SELECT 'total' AS k, SUM(points) AS v FROM entries"
	hotRows    = `SELECT CONCAT('hot:', id) AS k, CONCAT('{"points":', points, '}') AS v FROM entries WHERE who > 0`
	cachedRows = "SELECT CONCAT('cached:', id) AS k, points AS v FROM entries"
	servedRows = "SELECT CONCAT('served:', id) AS k, points AS v FROM entries"
)

// javaRows has the text of the keys that only the application's endpoint fills. In Redis, javaStart comes before it.
const (
	javaRows  = "SELECT CONCAT('java:', LPAD(id, 6, '0')) AS k, points AS v FROM entries"
	javaStart = "\xac\xed\x00\x05t\x00\x0b"
)

func cardKey(id int) string { return fmt.Sprintf("card:pt:%d:%d:small", id%3, id) }

func plainTruth() rig.Truth { return rig.Truth{Pattern: "plain:*", Query: plainRows} }

// promisedTruths are for the keys that must be right once the watermark has passed.
func promisedTruths() []rig.Truth {
	always := func(rule, kind, query string) rig.Truth {
		return rig.Truth{Pattern: rule + ":*", Type: kind, Query: query, Complete: true}
	}
	return []rig.Truth{
		{Pattern: "leased:*", Query: leasedRows},
		{Pattern: "page:*", Query: pageRows},
		{Pattern: "card:*", Query: cardRows},
		{Pattern: "hashed:*", Query: hashedRows},
		{Pattern: "total", Query: totalRows},
		{Pattern: "hot:*", Query: hotRows},
		{Pattern: "cached:*", Query: cachedRows},
		{Pattern: "served:*", Query: servedRows},
		always(javaStart+"java", "string", fmt.Sprintf("SELECT CONCAT(x'%x', k), v FROM (%s) t", javaStart, javaRows)),
		always("row", "hash", "SELECT CONCAT('row:', id), 'who', who FROM entries UNION ALL SELECT CONCAT('row:', id), 'points', points FROM entries"),
		always("set", "set", "SELECT CONCAT('set:', grp), who FROM entries"),
		always("zset", "zset", "SELECT CONCAT('zset:', grp), id, points FROM entries"),
		always("list", "list", "SELECT CONCAT('list:', grp), id FROM entries ORDER BY points DESC, id"),
		always("split", "hash", "SELECT CONCAT('split:', grp, ':', CRC32(id) % 2), id, points FROM entries"),
	}
}

// addEntry adds the row of an id that has just come into the window.
func addEntry(entries string, id int) string {
	return fmt.Sprintf("INSERT IGNORE INTO %s (id, grp, who, points) VALUES (%d, %d, %d, 0);", entries, id, id/groupSize, id%7)
}
