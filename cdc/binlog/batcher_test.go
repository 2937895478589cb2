package binlog

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog/internal/logpos"
)

func TestABatchOfManyTablesIsLarger(t *testing.T) {
	out, err := newBatcher(&position{}, func(logpos.Coordinate) bool { return false })
	require.NoError(t, err)
	for _, c := range []struct{ tables, want int }{{5000, 32_000}, {500, 16_000}, {3, 8000}} {
		for n := 0; !out.full(); n++ {
			require.NoError(t, out.add(t.Context(), []cdc.Change{{Table: cdc.Table{Database: "d", Name: fmt.Sprint(n % c.tables)}}}, &transaction{}, at(100)))
		}
		out.flush()
		b, err := out.take(t.Context())
		require.NoError(t, err)
		assert.Len(t, b.changes, c.want)
	}
}
