package plan

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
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
