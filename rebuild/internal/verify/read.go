package verify

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
)

// A big value is read in pieces of this many bytes or members.
const (
	pieceBytes   = 64 << 10
	pieceMembers = 500
)

// otherType is the sum of a key that holds another type than was asked for. No value has it, since it is even.
const otherType sum = 2

// readSums returns the sums of keys that should hold this Redis type. A key that changes while it is read may get any sum.
func readSums(ctx context.Context, rdb redis.Cmdable, kind string, keys []string) ([]sum, error) {
	sums, readers := make([]sum, len(keys)), make([]*reader, len(keys))
	for i, key := range keys {
		readers[i] = &reader{kind: kind, key: key, result: &sums[i]}
	}
	big, err := advance(ctx, rdb, readers)
	for len(big) > 0 && err == nil {
		// One at a time, since each takes memory until it is done.
		var open []*reader
		if open, err = advance(ctx, rdb, big[:1]); len(open) == 0 {
			big = big[1:]
		}
	}
	return sums, err
}

// advance reads the next piece of each key, and returns the readers that have more.
func advance(ctx context.Context, rdb redis.Cmdable, readers []*reader) (open []*reader, err error) {
	pipe := rdb.Pipeline()
	for _, r := range readers {
		r.ask(ctx, pipe)
	}
	_, _ = pipe.Exec(ctx) // Each reply has its own error.
	for _, r := range readers {
		items, more, err := r.take()
		switch r.digest.add(r.kind, items); {
		case redis.HasErrorPrefix(err, "WRONGTYPE"):
			*r.result = otherType
		case err != nil:
			return nil, err
		case more:
			open = append(open, r)
			continue
		default:
			*r.result = r.digest.sum()
		}
		*r = reader{}
	}
	return open, nil
}

// reader reads one key, a piece at a time.
type reader struct {
	kind, key string
	cursor    uint64
	text      strings.Builder
	piece     redis.Cmder
	exists    *redis.IntCmd
	digest    digest
	result    *sum
}

func (r *reader) ask(ctx context.Context, pipe redis.Pipeliner) {
	at := int64(r.cursor)
	switch r.kind {
	case "string":
		r.piece, r.exists = pipe.GetRange(ctx, r.key, at, at+pieceBytes-1), pipe.Exists(ctx, r.key)
	case "list":
		r.piece = pipe.LRange(ctx, r.key, at, at+pieceMembers-1)
	default:
		r.piece = keyspace.ScanMembers(ctx, pipe, r.kind, r.key, r.cursor, pieceMembers)
	}
}

// take returns the items of the piece that was asked for, as digest.add takes them.
func (r *reader) take() (items []string, more bool, err error) {
	switch piece := r.piece.(type) {
	case *redis.StringCmd:
		r.text.WriteString(piece.Val())
		r.cursor += pieceBytes
		if more = len(piece.Val()) == pieceBytes; !more && r.exists.Val() > 0 {
			items = []string{r.text.String()}
		}
		return items, more, errors.Join(piece.Err(), r.exists.Err())
	case *redis.StringSliceCmd:
		r.cursor += pieceMembers
		return piece.Val(), len(piece.Val()) == pieceMembers, piece.Err()
	case *redis.ScanCmd:
		items, r.cursor = piece.Val()
		for i := 0; r.kind == "zset" && i < len(items); i += 2 {
			items[i], items[i+1] = items[i+1], items[i]
		}
	}
	return items, r.cursor != 0, r.piece.Err()
}
