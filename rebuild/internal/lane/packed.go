package lane

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/klauspost/compress/s2"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// packedKeys holds keys that can only be deleted in a few bytes each, or less, with no pointer for the collector to follow.
// For each key it has the length that it shares with the one before, the length of the rest, and the rest.
// That is compressed, since the keys of a large transaction mostly count upwards.
type packedKeys struct {
	// count is that of the keys, text of the bytes in their names, and size of those in data before it was compressed.
	count, text, size int
	data              []byte
}

func packKeys(keys []plan.Key) packedKeys {
	if len(keys) == 0 {
		return packedKeys{}
	}
	data, last, text := make([]byte, 0, 4*len(keys)), "", 0
	for _, k := range keys {
		shared := len(keyspace.CommonStart(last, k.Name))
		data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(shared)), uint64(len(k.Name)-shared))
		data, last, text = append(data, k.Name[shared:]...), k.Name, text+len(k.Name)
	}
	return packedKeys{count: len(keys), text: text, size: len(data), data: bytes.Clone(s2.Encode(nil, data))}
}

// appendTo appends the keys, whose names share their memory.
func (p packedKeys) appendTo(keys []plan.Key) []plan.Key {
	if p.count == 0 {
		return keys
	}
	data, _ := s2.Decode(nil, p.data) // It is what Encode made.
	var (
		names strings.Builder
		name  string
	)
	names.Grow(p.text)
	for keys = slices.Grow(keys, p.count); len(data) > 0; {
		shared, n := binary.Uvarint(data)
		length, m := binary.Uvarint(data[n:])
		start, rest := names.Len(), data[n+m:]
		names.WriteString(name[:shared])
		names.Write(rest[:length])
		name, data = names.String()[start:], rest[length:]
		keys = append(keys, plan.Key{Name: name})
	}
	return keys
}
