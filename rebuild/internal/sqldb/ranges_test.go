package sqldb

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/testenv"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// scanOf scans the table t by its columns a and b, for its column n.
func scanOf(t *testing.T, db *testenv.Database, rows int) rangeScan {
	table, err := schema.Load(t.Context(), db.DB, cdc.Table{Database: db.Name, Name: "t"})
	require.NoError(t, err)
	g, err := openPool("", db.Config, 1, testenv.Logger(t))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, g.Close()) })
	return rangeScan{Pool: g, From: "t", Order: table.Columns[1:], Select: schema.Quote(table.Columns[0].Name), Rows: rows}
}

// read goes through the stored form of each cursor, as a resumed scan does.
func read(t *testing.T, w rangeScan, between func()) (ranges [][]string) {
	require.NoError(t, w.each(t.Context(), nil, func(r bounds) (err error) {
		r.From, err = plan.DecodeValues(plan.EncodeValues(r.From))
		require.NoError(t, err)
		require.Less(t, len(ranges), 100, "the scan does not advance")
		between()
		var rows []string
		err = w.Read(t.Context(), r, func(row []cdc.Value) { rows = append(rows, row[0].Data) })
		ranges = append(ranges, rows)
		return err
	}))
	return ranges
}

func TestEveryTypeOfKeyIsScannedOnceInShortRanges(t *testing.T) {
	db := testenv.MySQL(t)
	for column, values := range map[string]string{
		"BIGINT":                                "-9223372036854775808; -1; 9223372036854775806; 9223372036854775807",
		"BIGINT UNSIGNED":                       "0; 9223372036854775808; 18446744073709551614; 18446744073709551615",
		"DECIMAL(30, 2)":                        "-0.01; 1000000000000000000000000.01; 1000000000000000000000000.02; 1000000000000000000000000.03",
		"FLOAT":                                 "-0.1; 0.1; 0.3; 1.0000001; 3e38",
		"DOUBLE":                                "-0.1; 0.1; 0.30000000000000004; 1e300",
		"BIT(64)":                               "0; 1; 256; 18446744073709551615",
		"YEAR":                                  "0; 1901; 2000; 2155",
		"DATE":                                  "'0000-00-00'; '1000-01-01'; '2030-00-00'; '9999-12-31'",
		"TIME(3)":                               "'-838:00:00'; '-00:00:00.001'; '00:00:00'; '24:00:00'; '100:00:00.5'",
		"DATETIME(6)":                           "'0000-00-00'; '2030-01-01'; '2030-01-01 00:00:00.000001'",
		"TIMESTAMP(6) DEFAULT '2000-01-01'":     "'1971-01-01'; '2030-01-01'; '2030-01-01 00:00:00.000001'",
		"ENUM('z', '2', 'a', '1', '😀')":         "1; 2; 3; 4; 5",
		"SET('z', 'a', 'm')":                    "0; 1; 2; 3; 7",
		"VARCHAR(9) COLLATE utf8mb4_general_ci": "''; 'a'; 'B'; 'é'; 'a''b'; '10'; '9'",
		"VARCHAR(9) COLLATE utf8mb4_bin":        "'a'; 'A'; 'a\\t'; '😀'",
		"CHAR(9) CHARACTER SET latin1":          "'a'; 'ä'; '€'; 'z'",
		"VARBINARY(9)":                          "''; x'00'; x'0000'; x'20'; x'ff'; x'ff00'",
		"BINARY(2)":                             "x'00'; x'0001'; x'ff'; x'ffff'",
	} {
		t.Run(column, func(t *testing.T) {
			var rows, want []string
			for value := range strings.SplitSeq(values, "; ") {
				for b := range 3 {
					want = append(want, fmt.Sprint(len(want)))
					rows = append(rows, fmt.Sprintf("(%d, %s, %d)", len(rows), value, b))
				}
			}
			db.Exec(t, fmt.Sprintf("SET sql_mode = ''; DROP TABLE IF EXISTS t; CREATE TABLE t (n INT, a %s, b INT, PRIMARY KEY (a, b)); INSERT INTO t VALUES %s",
				column, strings.Join(rows, ", ")))
			var got []string
			for _, r := range read(t, scanOf(t, db, 2), func() {}) {
				assert.LessOrEqual(t, len(r), 2)
				got = append(got, r...)
			}
			assert.ElementsMatch(t, want, got)
		})
	}
}

func TestTiesStayInOneRangeAndNullsAreLeftOut(t *testing.T) {
	db := testenv.MySQL(t)
	db.Exec(t, `CREATE TABLE t (n INT PRIMARY KEY, a VARCHAR(9) COLLATE utf8mb4_general_ci);
		INSERT INTO t VALUES (1, 'a'), (2, 'A'), (3, 'a'), (4, NULL), (5, 'b'), (6, 'c')`)
	w := scanOf(t, db, 2)
	w.Where = []string{"n <> 6 OR FALSE -- a comment"}
	assert.Equal(t, [][]string{{"1", "2", "3"}, {"5"}}, read(t, w, func() {}))
}

func TestDeletingTheRowsBehindTheScanSkipsNone(t *testing.T) {
	db := testenv.MySQL(t)
	db.Exec(t, "CREATE TABLE t (n INT, a INT PRIMARY KEY); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5)")
	behind := 0
	assert.Equal(t, [][]string{{"1", "2"}, {"3", "4"}, {"5"}}, read(t, scanOf(t, db, 2), func() {
		db.Exec(t, "DELETE FROM t WHERE a <= ?", behind)
		behind += 2
	}))
}
