package audit

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// key is what was learnt of one key. What Redis withheld is zero.
type key struct {
	name, kind, encoding string
	bytes                int64
	// length is in bytes for a string and in members for a collection. It is
	// asked for only where it could matter.
	length     int64
	big        bool
	persistent bool
	expires    time.Time
}

func (k *key) collection() bool { return k.kind != "string" && lengthCommand(k.kind) != "" }

// loose reports an encoding with a dictionary entry for each member.
func (k *key) loose() bool {
	return k.kind == "hash" && k.encoding == "hashtable" || k.encoding == "skiplist"
}

// prober asks one node about its keys.
type prober struct {
	node                     redis.UniversalClient
	bigString, bigCollection int64
	refusals                 *refusals
}

// probe returns those of the keys that are still there.
func (p *prober) probe(ctx context.Context, names []string) ([]*key, error) {
	keys, err := p.describe(ctx, names)
	if err != nil {
		return nil, err
	}
	return keys, p.measure(ctx, keys)
}

// describe uses only commands that leave a key's idle time alone.
func (p *prober) describe(ctx context.Context, names []string) ([]*key, error) {
	type replies struct{ kind, ttl, encoding, bytes *redis.Cmd }
	b := p.newBatch()
	asked := make([]replies, len(names))
	for i, name := range names {
		asked[i] = replies{
			b.ask(ctx, "TYPE", name), b.ask(ctx, "PTTL", name),
			b.ask(ctx, "OBJECT ENCODING", name), b.ask(ctx, "MEMORY USAGE", name),
		}
	}
	if err := b.run(ctx); err != nil {
		return nil, err
	}
	keys, now := make([]*key, 0, len(names)), time.Now()
	for i, r := range asked {
		k := &key{name: names[i], kind: text(r.kind), encoding: text(r.encoding), bytes: number(r.bytes)}
		switch ttl := number(r.ttl); {
		case outOfReach(r.kind.Err()) || outOfReach(r.ttl.Err()):
			p.refusals.keys++
			continue
		case k.kind == "none" || ttl == -2:
			continue
		case ttl == -1:
			k.persistent = true
		case ttl > 0:
			k.expires = now.Add(time.Duration(min(ttl, maxTTL.Milliseconds())) * time.Millisecond)
		}
		keys = append(keys, k)
	}
	return keys, nil
}

// measure finds the lengths that matter. Without CLIENT NO-TOUCH (Redis 7.2),
// that counts as a use of those keys.
func (p *prober) measure(ctx context.Context, keys []*key) error {
	b := p.newBatch()
	lengths := map[*key]*redis.Cmd{}
	for _, k := range keys {
		limit, command := p.limit(k), lengthCommand(k.kind)
		if command == "" { // a module's type, which has only its size to go by
			k.big = k.bytes > limit
		} else if k.bytes == 0 || k.bytes > limit || k.loose() { // a member takes at least a byte
			lengths[k] = b.ask(ctx, command, k.name)
		}
	}
	err := b.run(ctx)
	for k, reply := range lengths {
		k.length = number(reply)
		k.big = k.length > p.limit(k)
	}
	return err
}

func (p *prober) limit(k *key) int64 {
	if k.collection() {
		return p.bigCollection
	}
	return p.bigString
}

func lengthCommand(kind string) string {
	switch kind {
	case "string":
		return "STRLEN"
	case "hash":
		return "HLEN"
	case "list":
		return "LLEN"
	case "set":
		return "SCARD"
	case "zset":
		return "ZCARD"
	case "stream":
		return "XLEN"
	}
	return ""
}
