package plan

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

func TestConsecutiveIntegersAreAskedForAsRanges(t *testing.T) {
	const list4, between = "`id` IN (?, ?, ?, ?)", "`id` BETWEEN ? AND ?"
	for _, c := range []struct {
		of     schema.Type
		values []string
		sql    string
		args   []any
	}{
		{schema.Integer, []string{"7", "5", "6", "5", "4"}, "(" + between + ")", []any{int64(4), int64(7)}},
		{schema.Integer, []string{"1", "2", "3", "5"}, list4, []any{int64(1), int64(2), int64(3), int64(5)}},
		{schema.Integer, []string{"-2", "-1", "0", "1", "3", "5", "6", "7", "8"}, "(" + between + " OR " + between + " OR `id` IN (?))",
			[]any{int64(-2), int64(1), int64(5), int64(8), int64(3)}},
		{schema.Integer, []string{"9223372036854775806", "9223372036854775807", "9223372036854775808", "-9223372036854775808"}, list4,
			[]any{uint64(1 << 63), int64(math.MinInt64), int64(math.MaxInt64 - 1), int64(math.MaxInt64)}},
		{schema.Integer, []string{"1", "2", "x", "3", "4"}, "(" + between + " OR `id` IN (?))", []any{int64(1), int64(4), nil}},
		// A range of these would hold other values too.
		{schema.Double, []string{"1", "2", "3", "4"}, list4, []any{1.0, 2.0, 3.0, 4.0}},
		{schema.Text, []string{"1", "2", "3", "4"}, list4, []any{"1", "2", "3", "4"}},
	} {
		var s statement
		s.in(matcher{Column: schema.Column{Name: "id", Type: c.of}}, len(c.values), func(i int) cdc.Value { return cdc.Value{Kind: c.of.Kind(), Data: c.values[i]} })
		assert.Equal(t, c.sql, s.String(), c.values)
		assert.Equal(t, c.args, s.args, c.values)
	}
}
