//go:build !byaddress

package chaos_test

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
)

const (
	// window is how many ids are in use. It slides, so the table stays small, and a row changes
	// seldom enough that a lost change is rarely made good by a later one.
	window = 400
	// groupSize is about how many rows share a key. Groups grow past bigkeyLimits and shrink below them.
	groupSize    = 8
	bigkeyLimits = "{members: 4}"
	// plainRecheck is the recheck of the rule "plain".
	plainRecheck = time.Second

	shopSchema = `
		CREATE TABLE entries (id INT PRIMARY KEY, grp INT NOT NULL, who INT NOT NULL, points INT NOT NULL, KEY (grp));
		CREATE TABLE labels (grp INT PRIMARY KEY, label INT NOT NULL);
		INSERT INTO entries WITH RECURSIVE n (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM n WHERE id < 399)
			SELECT id, id DIV 8, id % 7, id FROM n;
		INSERT INTO labels SELECT DISTINCT grp, 0 FROM entries;`

	// No key expires, and only the rule that needs a recheck has one: either would hide a lost change.
	// LOADER stands for the application's endpoint.
	shopRules = `
- {name: leased, table: entries, key: "leased:{id}", bloom: true, recheck: 0s}
- {name: plain, table: entries, key: "plain:{id}", recheck: 1s}
- {name: page, table: entries, key: "page:{grp}:*", recheck: 0s}
- {name: card, table: entries, key: "card:*:{id}:*", recheck: 0s}
- {name: hashed, table: entries, key: ["hashed:{id|sha256}", "total"], recheck: 0s}
- {name: hot, table: entries, key: "hot:{id}", rebuild: hot, columns: [points], where: who > 0, ttl: none, recheck: 0s}
- {name: cached, table: entries, key: "cached:{id}", rebuild: cached, type: string, value: points, ttl: 90d, recheck: 0s}
- {name: row, table: entries, key: "row:{id}", rebuild: always, type: hash, columns: [who, points], ttl: 90d, recheck: 0s}
- {name: set, table: entries, key: "set:{grp}", rebuild: always, type: set, member: who, ttl: 90d, recheck: 0s}
- {name: zset, table: entries, key: "zset:{grp}", rebuild: always, type: zset, member: id, score: points, ttl: none, recheck: 0s}
- {name: list, table: entries, key: "list:{grp}", rebuild: always, type: list, member: id, order_by: points DESC, ttl: none, recheck: 0s}
- {name: split, table: entries, key: "split:{grp}", rebuild: always, type: hash, member: id, value: points, split: 2, ttl: none, recheck: 0s}
- {name: served, table: entries, key: "served:{id}", rebuild: hot, loader: LOADER, notify: evictions, ttl: none, recheck: 0s}
- {name: java, table: entries, key: "java:{id|pad:6}", key_encoding: java, rebuild: always, loader: LOADER, ttl: none, recheck: 0s}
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
		always("join", "string", "SELECT CONCAT('join:', id), label FROM entries JOIN labels USING (grp)"),
	}
}

// slide adds the row after the window that begins at first, and deletes that one.
func slide(first int) string {
	next := first + window
	return fmt.Sprintf(`INSERT IGNORE INTO labels VALUES (%d, 0); INSERT IGNORE INTO entries VALUES (%d, %[1]d, %[3]d, 0);
		DELETE FROM entries WHERE id BETWEEN 0 AND %d`, next/groupSize, next, next%7, first)
}

// randomWrite changes rows of the window. The values that it sets do not repeat, so an old one never looks right.
func randomWrite(random *rand.Rand, first, value int) string {
	id := first + random.IntN(window)
	writes := []string{
		fmt.Sprintf("UPDATE entries SET points = %d WHERE id = %d", value, id),
		fmt.Sprintf("UPDATE entries SET points = %d, who = %d WHERE id = %d", value, random.IntN(7), id),
		fmt.Sprintf("UPDATE entries SET grp = id DIV %d - %d WHERE id = %d AND id > %[1]d", groupSize, random.IntN(2), id),
		fmt.Sprintf("UPDATE entries SET points = %d WHERE id IN (%d, %d)", value, id, first+random.IntN(window)),
		fmt.Sprintf("REPLACE INTO entries VALUES (%d, %d, %d, %d)", id, id/groupSize, random.IntN(7), value),
		fmt.Sprintf("DELETE FROM entries WHERE id = %d", id),
		fmt.Sprintf("UPDATE labels SET label = %d WHERE grp = %d", value, id/groupSize),
	}
	return writes[random.IntN(len(writes))]
}
