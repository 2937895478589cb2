package lane

import (
	"bytes"
	"encoding/binary"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// packedKeys holds keys that can only be deleted in a few bytes each, with no pointer for the collector to follow.
// For each key it has the length that it shares with the one before, the length of the rest, and the rest.
type packedKeys struct {
	count int
	data  []byte
}

func packKeys(keys []plan.Key) packedKeys {
	data, last := make([]byte, 0, 8*len(keys)), ""
	for _, k := range keys {
		shared := len(keyspace.CommonStart(last, k.Name))
		data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(shared)), uint64(len(k.Name)-shared))
		data, last = append(data, k.Name[shared:]...), k.Name
	}
	return packedKeys{count: len(keys), data: bytes.Clone(data)}
}

func (p packedKeys) appendTo(keys []plan.Key) []plan.Key {
	var key []byte
	for data := p.data; len(data) > 0; {
		shared, n := binary.Uvarint(data)
		length, m := binary.Uvarint(data[n:])
		data = data[n+m:]
		key, data = append(key[:shared], data[:length]...), data[length:]
		keys = append(keys, plan.Key{Name: string(key)})
	}
	return keys
}
