package scaffold

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/keypattern"
	"github.com/rebuilder/rebuilder/internal/jsonpeek"
	"github.com/rebuilder/rebuilder/internal/keytmpl"
)

// These say how much of a value is read. None of it is shown.
const peekBytes, peekMembers, peekFields = 4096, 5, 50

// stored is what Redis tells of some keys.
type stored struct {
	types []string
	// group is set for sets, lists and the like, which hold many rows.
	group bool
	// integers says that most values are whole numbers, arrays that most are serialised lists, and persistent that most keys have no TTL.
	integers, arrays, persistent bool
	// index says that most values list other keys, as those of a cache library do that it finds its own keys by.
	index bool
	// objects has, by key, the first fields of the values that are hashes or JSON objects.
	objects map[string]map[string]string
}

// peek is the replies about one key. Those for another type of value are errors.
type peek struct {
	encoding, text *redis.StringCmd
	ttl            *redis.DurationCmd
	fields         *redis.ScanCmd
	members        []*redis.StringSliceCmd
}

func inspect(ctx context.Context, rdb redis.UniversalClient, encoding keytmpl.Encoding, texts []string) (s stored, err error) {
	keys := make([]string, len(texts))
	for i, text := range texts {
		keys[i] = encoding.Name(text)
	}
	if s.types, err = keypattern.Types(ctx, rdb, keys); err != nil {
		return s, err
	}
	s.group = slices.ContainsFunc(s.types, func(t string) bool { return t != "string" && t != "hash" })
	pipe, peeks := rdb.Pipeline(), make([]peek, len(keys))
	for i, key := range keys {
		peeks[i] = peek{encoding: pipe.ObjectEncoding(ctx, key), text: pipe.GetRange(ctx, key, 0, peekBytes-1), ttl: pipe.TTL(ctx, key)}
		peeks[i].fields = pipe.HScan(ctx, key, 0, "", peekFields)
		if s.group {
			peeks[i].members = []*redis.StringSliceCmd{
				pipe.SRandMemberN(ctx, key, peekMembers), pipe.ZRange(ctx, key, 0, peekMembers-1), pipe.LRange(ctx, key, 0, peekMembers-1),
			}
		}
	}
	_, _ = pipe.Exec(ctx) // A managed service may withhold OBJECT, and a key may have expired.
	most := func(holds func(peek) bool) bool {
		return 2*len(slices.DeleteFunc(slices.Clone(peeks), holds)) < len(peeks)
	}
	s.integers = most(func(p peek) bool { return p.encoding.Val() == "int" })
	s.arrays = most(func(p peek) bool { return serialisedList.MatchString(p.value()) })
	s.persistent = most(func(p peek) bool { return p.ttl.Val() == -1 || p.ttl.Err() != nil })
	s.index = most(func(p peek) bool { return p.listsKeys(ctx, rdb) })
	s.objects = map[string]map[string]string{}
	for i, p := range peeks {
		s.objects[texts[i]] = jsonpeek.Fields(p.value())
		pairs, _ := p.fields.Val()
		for pair := range slices.Chunk(pairs, 2) {
			s.objects[texts[i]][pair[0]] = pair[1]
		}
	}
	return s, nil
}

// value returns the start of a string, without the name of its class.
func (p peek) value() string { return classPrefix.ReplaceAllString(p.text.Val(), "") }

// listsKeys reports whether a member is a key in Redis, or is written like one that may have expired.
func (p peek) listsKeys(ctx context.Context, rdb redis.UniversalClient) bool {
	return slices.ContainsFunc(p.members, func(reply *redis.StringSliceCmd) bool {
		return slices.ContainsFunc(reply.Val(), func(member string) bool { return keyLike.MatchString(member) || rdb.Exists(ctx, member).Val() > 0 })
	})
}
