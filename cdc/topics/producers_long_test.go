//go:build long

package topics_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/fence"
	"github.com/rebuilder/rebuilder/cdc/topics"
	"github.com/rebuilder/rebuilder/internal/testenv"
	"github.com/rebuilder/rebuilder/rebuild"
)

// realSetup is a producer with its settings, and what it gives with them.
type realSetup struct {
	name     string
	format   topics.Format
	zone     string
	settings map[string]string

	fence         string
	tellsTruncate bool
}

var realSetups = []realSetup{
	{name: "debezium", format: topics.Debezium, fence: fence.GTID},
	{name: "debezium-bare", format: topics.Debezium, fence: fence.GTID, tellsTruncate: true, settings: map[string]string{
		"value.converter.schemas.enable": "false", "skipped.operations": "none", "provide.transaction.metadata": "true",
	}},
	{name: "debezium-connect", format: topics.Debezium, fence: fence.GTID, zone: "Asia/Shanghai", settings: map[string]string{
		"decimal.handling.mode": "string", "time.precision.mode": "connect", "binary.handling.mode": "hex",
		"bigint.unsigned.handling.mode": "precise", "column.mask.with.3.chars": "zoo.masked.v",
	}},
	{name: "debezium-bare-iso", format: topics.Debezium, fence: fence.GTID, settings: map[string]string{
		"value.converter.schemas.enable": "false", "value.converter.replace.null.with.default": "false", "bigint.unsigned.handling.mode": "precise",
		"decimal.handling.mode": "double", "time.precision.mode": "isostring", "binary.handling.mode": "base64-url-safe",
	}},
	{name: "canal", format: topics.Canal, fence: fence.Delay, tellsTruncate: true},
	{name: "canal-gtid", format: topics.Canal, fence: fence.GTID, tellsTruncate: true, zone: "Asia/Shanghai", settings: map[string]string{"canal.instance.gtidon": "true"}},
	{name: "maxwell", format: topics.Maxwell, fence: fence.GTID, settings: map[string]string{"output_ddl": "true", "gtid_mode": "true", "output_gtid_position": "true"}},
	{name: "maxwell-no-nulls", format: topics.Maxwell, fence: fence.Delay, zone: "Asia/Shanghai", settings: map[string]string{"output_nulls": "false", "output_null_zerodates": "true"}},
}

func TestRealProducersDirtyTheKeysThatTheBinlogDoes(t *testing.T) {
	room := make(chan struct{}, 3) // Each has a JVM and a MySQL.
	for _, setup := range realSetups {
		t.Run(setup.name, func(t *testing.T) {
			t.Parallel()
			room <- struct{}{}
			t.Cleanup(func() { <-room })
			s := newRealSite(t, setup, realTables(), realRules())
			realEdges(s, setup)
			assert.EqualValues(t, setup.fence, s.reader.Status().Fence)
			realCascade(s)
			realStatements(s, setup)
		})
	}
}

// realTables has one for each column, in which that is called v.
func realTables() string {
	return realEach("CREATE TABLE `%s` (id INT PRIMARY KEY, other INT NOT NULL, v %s)", func(c realColumn) string { return c.definition }) + `;
		CREATE TABLE owners (id INT PRIMARY KEY);
		CREATE TABLE pets (id INT PRIMARY KEY, owner INT, FOREIGN KEY (owner) REFERENCES owners (id) ON UPDATE CASCADE)`
}

func realRules() []rebuild.Rule {
	rules := []rebuild.Rule{{Name: "pets", Table: "pets", Keys: []string{"pets:{owner}"}}}
	for _, c := range realColumns {
		rules = append(rules, rebuild.Rule{Name: c.name, Table: c.name, Keys: []string{c.name + ":{v}"}, Columns: []string{"v"}})
	}
	return rules
}

// realEach has a statement for each column, with its name and a text.
func realEach(format string, text func(realColumn) string) string {
	var statements []string
	for _, c := range realColumns {
		statements = append(statements, fmt.Sprintf(format, c.name, text(c)))
	}
	return strings.Join(statements, "; ")
}

// realWrite gives each row the value that lies some places on in its column's list. Another column changes too, so that no update looks empty.
func realWrite(shift int) string {
	return realEach("INSERT INTO `%s` VALUES %s ON DUPLICATE KEY UPDATE other = other + 1, v = VALUES(v)", func(c realColumn) string {
		rows := make([]string, len(c.values))
		for row := range rows {
			rows[row] = fmt.Sprintf("(%d, 0, %s)", row, c.value(row, shift))
		}
		return strings.Join(rows, ", ")
	})
}

// realEdges takes every value through each kind of change.
func realEdges(s *realSite, setup realSetup) {
	keyOf := map[[2]string][]string{}
	for _, step := range []struct {
		name, sql string
		from, to  int
	}{
		{"insert", realWrite(0), realNoRow, 0},
		{"update", realWrite(1), 0, 1},
		{"update back", realWrite(0), 1, 0},
		{"update of another column", realWrite(0), 0, 0},
		{"key change", realEach("UPDATE `%s` SET %s", func(realColumn) string { return "id = id + 100" }), 0, 0},
		{"delete", realEach("DELETE FROM `%s`%s", func(realColumn) string { return "" }), 0, realNoRow},
	} {
		fromBinlog, fromTopics := s.step(step.sql)
		for _, c := range realColumns {
			for row := range c.values {
				change := realChange{
					setup: setup.name, step: step.name, column: c.name, from: c.value(row, step.from), to: c.value(row, step.to),
					want: s.trace(realOfRow(s.t, fromBinlog, c.name, row))[c.name], got: s.trace(realOfRow(s.t, fromTopics, c.name, row))[c.name],
				}
				if step.from == realNoRow {
					keyOf[[2]string{c.name, change.to}] = change.beyond(change.want, rebuild.Effect{})
				}
				change.check(s.t, keyOf[[2]string{c.name, change.from}])
			}
		}
	}
}

func realOfRow(t *testing.T, changes []cdc.Change, table string, row int) []cdc.Change {
	changes = slices.DeleteFunc(slices.Clone(changes), func(c cdc.Change) bool {
		if c.Op == cdc.OpUnknown || c.Op == cdc.OpSchema {
			t.Fatalf("a change names no row: %s", c.Reason)
		}
		if c.Table.Name != table {
			return true
		}
		id, err := strconv.Atoi(slices.Concat(c.Before, c.After)[c.Index("id")].Data)
		require.NoError(t, err)
		return id%100 != row
	})
	require.NotEmpty(t, changes, "row %d of %s", row, table)
	return changes
}

// realChange is what happened to one row. Its values are SQL, and empty where there is no row.
type realChange struct {
	setup, step, column, from, to string
	want, got                     rebuild.Effect
}

// beyond returns the keys of one effect that another lacks, without the rule's name.
func (c realChange) beyond(e, other rebuild.Effect) (keys []string) {
	for _, key := range e.Keys {
		if !slices.Contains(other.Keys, key) {
			keys = append(keys, strings.TrimPrefix(key, c.column+":"))
		}
	}
	slices.Sort(keys)
	return keys
}

// check holds a delete to exactly the listed outcome, and any other change to what follows from those of its values.
func (c realChange) check(t *testing.T, oldKeys []string) {
	what := fmt.Sprintf("%s of %s from %s to %s", c.step, c.column, c.from, c.to)
	require.Empty(t, c.want.Sweep, what)
	was, now := realOutcome(c.setup, c.column, c.from), realOutcome(c.setup, c.column, c.to)
	switch {
	case c.to == "":
		assert.Equal(t, realOnDelete(was), c.outcome(), what)
	case was == realMissed || now == realMissed || was == realDropped:
	case c.got.Sweep != "":
		assert.Equal(t, realUnknown, was, "%s sweeps", what)
	default:
		assert.Empty(t, c.beyond(c.want, c.got), "%s misses keys", what)
		leftOut := realOutcome(c.setup, c.column, realLeftOut)
		for _, key := range c.beyond(c.got, c.want) {
			if isOwn := slices.Contains(oldKeys, key); !isOwn || was+leftOut == "" { // A listed value's own key may be dirty although it has not changed.
				assert.Contains(t, was+now+leftOut, strconv.Quote(key), "%s adds a key", what)
			}
		}
	}
}

func (c realChange) outcome() string {
	further := c.beyond(c.got, c.want)
	switch {
	case c.got.Sweep != "":
		return realUnknown
	case len(c.beyond(c.want, c.got)) > 0:
		return realMissed
	case len(further) > 0:
		return strings.Trim(fmt.Sprintf("%q", further), "[]")
	}
	return ""
}

func realCascade(s *realSite) {
	fromBinlog, fromTopics := s.step("INSERT INTO owners VALUES (1); INSERT INTO pets VALUES (1, 1)")
	assert.Equal(s.t, s.trace(fromBinlog), s.trace(fromTopics))
	fromBinlog, fromTopics = s.step("UPDATE owners SET id = 2")
	assert.ElementsMatch(s.t, []string{"pets:1", "pets:2"}, s.trace(fromBinlog)["pets"].Keys)
	assert.ElementsMatch(s.t, []string{"pets:1", "pets:2"}, s.trace(fromTopics)["pets"].Keys)
}

func realStatements(s *realSite, setup realSetup) {
	swept := func(changes []cdc.Change) (rules []string) {
		for name, e := range s.trace(changes) {
			if e.Sweep != "" {
				rules = append(rules, name)
			}
		}
		return rules
	}
	for _, c := range []struct {
		sql  string
		want []string
		told bool
	}{
		{"TRUNCATE TABLE pets", []string{"pets"}, setup.tellsTruncate},
		{"CREATE INDEX by_v ON tiny (v); ALTER TABLE price MODIFY v DECIMAL(10,1)", []string{"price"}, true},
		{"DROP TABLE pets", []string{"pets"}, true},
	} {
		fromBinlog, fromTopics := s.step(c.sql)
		assert.Equal(s.t, c.want, swept(fromBinlog), c.sql)
		if !c.told {
			c.want = nil
		}
		testenv.Eventually(s.t, "a sweep for "+c.sql, func() bool { // DDL that no message tells may be found after the mark has passed it.
			fromTopics = append(fromTopics, s.fromTopics.take(s.t, time.Time{})...)
			return len(swept(fromTopics)) >= len(c.want)
		})
		assert.Equal(s.t, c.want, swept(fromTopics), c.sql)
	}
}
