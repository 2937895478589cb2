package plan

import (
	"hash/maphash"
	"math/bits"
)

// keyIndex finds a key's place in a list by its name. Unlike a map it hashes a new name once, and holds no pointer for the collector to follow.
type keyIndex struct {
	seed maphash.Seed
	// slots has a power of two of them, and at most half are used. A name is in the first that is free from its hash on.
	slots []keySlot
	used  int
}

// keySlot is free while end is zero. Otherwise its key is the one before end.
type keySlot struct{ hash, end uint32 }

func newKeyIndex(keys int) *keyIndex {
	return &keyIndex{seed: maphash.MakeSeed(), slots: make([]keySlot, 2<<bits.Len(uint(keys)))}
}

// place returns that of a name among keys. For a new name it is len(keys), where the caller must then add it.
func (x *keyIndex) place(keys []Key, name string) int {
	if 2*x.used >= len(x.slots) {
		x.grow()
	}
	hash, mask := uint32(maphash.String(x.seed, name)), uint32(len(x.slots)-1)
	for i := hash & mask; ; i = (i + 1) & mask {
		switch slot := x.slots[i]; {
		case slot.end == 0:
			x.slots[i], x.used = keySlot{hash, uint32(len(keys) + 1)}, x.used+1
			return len(keys)
		case slot.hash == hash && keys[slot.end-1].Name == name:
			return int(slot.end - 1)
		}
	}
}

func (x *keyIndex) grow() {
	old := x.slots
	x.slots = make([]keySlot, 2*len(old))
	mask := uint32(len(x.slots) - 1)
	for _, slot := range old {
		if slot.end == 0 {
			continue
		}
		i := slot.hash & mask
		for x.slots[i].end != 0 {
			i = (i + 1) & mask
		}
		x.slots[i] = slot
	}
}
