package binlog

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
)

func TestForgottenXATransactionsTakeBoundedRoom(t *testing.T) {
	var tracker pendingXA
	var kept keptChanges
	kept.add(make([]cdc.Change, 100))
	for i := range 2 * maxPrepared {
		tracker.add(prepared{XID: strconv.Itoa(i), Server: "a"}, &kept)
		require.LessOrEqual(t, len(tracker.kept)*kept.bytes, maxKeptBytes)
	}
	assert.Len(t, tracker.prepared, maxPrepared)

	p, changes := tracker.remove(strconv.Itoa(maxPrepared))
	assert.Equal(t, "a", p.Server, "it can still be read again")
	assert.Nil(t, changes)
	_, changes = tracker.remove(strconv.Itoa(2*maxPrepared - 1))
	assert.Len(t, changes.changes, 100)
}
