package binlog

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
)

func TestABatchOfManyTablesIsLarger(t *testing.T) {
	out, err := newBatcher(&position{}, func(logpos.Coordinate) bool { return false })
	require.NoError(t, err)
	for _, c := range []struct{ tables, want int }{{5000, 64_000}, {500, 32_000}, {3, 8000}} {
		for n := 0; !out.full(); n++ {
			require.NoError(t, out.add(t.Context(), []cdc.Change{{Table: cdc.Table{Database: "d", Name: fmt.Sprint(n % c.tables)}}}, &transaction{}, at(100)))
		}
		assert.Equal(t, c.want > 8000, len(out.due) > 0, "a stage that is idle need not wait for it to fill")
		out.flush()
		b, err := out.take(t.Context())
		require.NoError(t, err)
		assert.Len(t, b.changes, c.want)
	}
}
