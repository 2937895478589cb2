package sqltext

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc"
)

func TestWhatFillsAPlaceholderIsQuoted(t *testing.T) {
	table, groups := cdc.Table{Database: "a`b", Name: "t_07"}, map[string]string{"n": "07", "Who": `o'\{n}`}
	for sql, want := range map[string]string{
		"SELECT {table}.id FROM {table} x":            "SELECT `t_07`.id FROM `a``b`.`t_07` x",
		"FROM {database}.{TABLE}, {database}.i_{n}_x": "FROM `a``b`.`t_07`, `a``b`.`i_07_x`",
		"FROM `d-{n}`.`{table}-{id}`, {n}.{table}_2":  "FROM `d-07`.`t_07-{id}`, `07`.`t_07_2`",
		"id % 8={n} AND who IN ({who},{id})":          `id % 8='07' AND who IN ('o''\\{n}',{id})`,
		"'{n}' /* {n} */ {d '2030-01-01'} -- {table}": "'{n}' /* {n} */ {d '2030-01-01'} -- {table}",
		"a = {id}{n} {": "a = {id}'07' {",
	} {
		assert.Equal(t, want, Fill(sql, table, groups))
	}
}

func TestAnOrderingIsDividedIntoItsTerms(t *testing.T) {
	assert.Equal(t, []Term{{"IF(a, b, c)", true}, {"t.desc", false}, {"`x`", false}}, Terms("IF(a, b, c) desc -- first\n, t.desc, `x` ASC # last"))
	assert.Empty(t, Terms(""))
}
