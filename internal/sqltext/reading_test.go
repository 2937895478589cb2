package sqltext

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCanonicalJoinsOnlyWhatMeansTheSame(t *testing.T) {
	for pair, same := range map[[2]string]bool{
		{"a>=1", " a >=  1 -- why\n"}:                             true,
		{"SELECT a FROM t", "SELECT `a` FROM `shop`.t;"}:          true,
		{"SELECT a FROM t", "SELECT a FROM archive.t"}:            false,
		{"a = 'x y'", "a = 'x  y'"}:                               false,
		{"a IS NULL", "a IS `NULL`"}:                              false,
		{"SELECT 1", "SELECT /*+ SET_VAR(a=1) */ 1"}:              false,
		{"SELECT id FROM shop, t", "SELECT shop.id FROM shop, t"}: false,
		{"a = 1", "a = `1`"}:                                      false,
		{"SELECT x'1f'", "SELECT x '1f'"}:                         false,
		{"1 /*!80000 + 1 */", "1 /*!99999 + 1 */"}:                false,
		{"WITH t AS (x) TABLE t", "WITH t AS (x) TABLE shop.t"}:   false,
	} {
		assert.Equal(t, same, Canonical(pair[0], "shop") == Canonical(pair[1], "shop"), pair)
	}
}

func TestReadsAll(t *testing.T) {
	for sql, want := range map[string]bool{
		"SELECT * FROM t":                                   true,
		"SELECT *, 1 FROM t":                                true,
		"SELECT t.* FROM shop.t":                            true,
		"SELECT x.*, u.a FROM `t` AS x JOIN u":              true,
		"SELECT d.* FROM (SELECT x.* FROM t x) d":           true,
		"SELECT x.* FROM t PARTITION (p) x":                 true,
		"SELECT a FROM t NATURAL JOIN u":                    true,
		"SELECT u.*, t.a FROM t JOIN u":                     false,
		"SELECT d.* FROM (SELECT a * 2, COUNT(*) FROM t) d": false,
		"SELECT '* FROM' FROM t":                            false,
	} {
		assert.Equal(t, want, ReadsAll(sql, "t"), sql)
	}
}
