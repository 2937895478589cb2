package plan

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc"
)

func TestASetKeepsEachKeyOnceAsItGrows(t *testing.T) {
	var set KeySet
	want := make([]string, 5000)
	for i := range want {
		want[i] = fmt.Sprint("item:", i)
		set.Add(Key{Name: want[i]})
		set.Add(Key{Name: want[i/2]})
	}
	assert.Equal(t, want, Names(set.Keys))
	assert.Equal(t, len(want), set.Merged)
}

func TestNamesWithOneHashAreToldApart(t *testing.T) {
	x, keys := newKeyIndex(2), []Key{{Name: "a"}}
	assert.Equal(t, 0, x.place(nil, "b")) // The slot of b now leads to a.
	assert.Equal(t, 1, x.place(keys, "b"))
	assert.Equal(t, 1, x.place(append(keys, Key{Name: "b"}), "b"))
}

func TestAChangeAllocatesOnlyItsKeyIfThatIsDeleted(t *testing.T) {
	p, changes := planOf(t, shop(), Spec{Keys: []string{"item:{id}"}}), make([]cdc.Change, 1000)
	for i := range changes {
		row := []cdc.Value{{Kind: cdc.Number, Data: fmt.Sprint(i)}}
		changes[i] = cdc.Change{Op: cdc.OpUpdate, Table: itemsName, Columns: []string{"id"}, Before: row, After: row}
	}
	assert.Less(t, testing.AllocsPerRun(3, func() { assert.Len(t, p.Dirty("", changes)[0].Keys, len(changes)) }), 1.5*float64(len(changes)))
}
