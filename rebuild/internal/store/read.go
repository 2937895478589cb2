package store

import (
	"context"
	_ "embed"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
)

var (
	//go:embed read.lua
	readSource string
	readScript = redis.NewScript(readSource)
)

// Read implements [write.Cache].
func (s *Store) Read(ctx context.Context, keys []string, visit func(at int, value string)) (first error) {
	var calls []keyspace.Call
	perScript := s.perScript(ctx)
	for chunk := range slices.Chunk(keys, perScript) {
		calls = append(calls, keyspace.Call{Keys: chunk})
	}
	for call, reply := range keyspace.Run(ctx, s.rdb, readScript, calls) {
		values, err := reply.Slice()
		first = worse(first, err)
		for i, value := range values {
			if text, ok := value.(string); ok {
				visit(call*perScript+i, text)
			}
		}
	}
	return first
}
