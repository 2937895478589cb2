package kafka

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/records"
	"github.com/rebuilder/rebuilder/cdc/kafka/internal/message"
)

func TestRequestsThatFailInPartLoseAndReorderNothing(t *testing.T) {
	const changes, partitions = 600, 3
	batch := cdc.Batch{Mark: &cdc.Mark{Time: time.Unix(1, 0)}}
	var all []uint64
	for i := range uint64(changes) {
		all, batch.Changes = append(all, i), append(batch.Changes, cdc.Change{
			Op: cdc.OpInsert, Table: cdc.Table{Database: "d", Name: "t"}, Columns: []string{"id"}, PrimaryKey: []string{"id"},
			After: []cdc.Value{{Kind: cdc.Number, Data: strconv.FormatUint(i, 10)}}, Origin: cdc.Origin{Offset: i},
		})
	}
	for seed := range uint64(10) {
		random, r := rand.New(rand.NewPCG(seed, 0)), router{limit: 4000}
		r.resize(partitions)
		var stored [partitions][][]byte
		produce := func() bool {
			for p := range r.outboxes {
				for o := &r.outboxes[p]; !o.Empty(); o.Pop() {
					if random.IntN(5) == 0 {
						return false
					}
					stored[p] = append(stored[p], o.Front())
				}
			}
			return true
		}
		r.begin(batch, time.Now())
		for r.more() {
			if require.NoError(t, r.stage()); produce() {
				r.advance()
			}
		}
		for !produce() {
			require.False(t, r.more())
		}
		var got []uint64
		for _, batches := range stored {
			offsets := offsetsBeforeMark(t, batches)
			require.True(t, slices.IsSorted(offsets))
			got = append(got, offsets...)
		}
		require.Equal(t, all, slices.Sorted(slices.Values(got)))
	}
}

// offsetsBeforeMark returns the origins of one partition's changes, which must end in a mark.
func offsetsBeforeMark(t *testing.T, batches [][]byte) (offsets []uint64) {
	var decoder message.Decoder
	var mark *cdc.Mark
	for _, batch := range batches {
		scanner := records.NewScanner(batch, 0)
		for r := scanner.Next(); r != nil; r = scanner.Next() {
			require.Nil(t, mark)
			var c cdc.Change
			var err error
			mark, err = decoder.Decode(r.Value, &c)
			if require.NoError(t, err); mark == nil {
				offsets = append(offsets, c.Origin.Offset)
			}
		}
	}
	require.NotNil(t, mark)
	return offsets
}
