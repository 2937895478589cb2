package audit

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

var lengthCommands = map[string]string{"string": "STRLEN", "hash": "HLEN", "list": "LLEN", "set": "SCARD", "zset": "ZCARD", "stream": "XLEN"}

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

func (k *key) collection() bool { return k.kind != "string" && lengthCommands[k.kind] != "" }

// loose reports an encoding with a dictionary entry for each member.
func (k *key) loose() bool {
	return k.kind == "hash" && k.encoding == "hashtable" || k.encoding == "skiplist"
}

// probe returns those of a node's keys that are still there. Up to measure, it
// uses only commands that leave a key's idle time alone.
func (a *auditor) probe(ctx context.Context, node redis.UniversalClient, names []string) ([]*key, error) {
	type replies struct{ kind, ttl, encoding, bytes *redis.Cmd }
	b := &batch{pipe: node.Pipeline(), refusals: &a.refusals}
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
			a.refusals.keys++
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
	return keys, a.measure(ctx, node, keys)
}

// measure finds the lengths that matter. Without CLIENT NO-TOUCH (Redis 7.2),
// that counts as a use of those keys.
func (a *auditor) measure(ctx context.Context, node redis.UniversalClient, keys []*key) error {
	b := &batch{pipe: node.Pipeline(), refusals: &a.refusals}
	lengths := map[*key]*redis.Cmd{}
	for _, k := range keys {
		limit, command := a.limit(k), lengthCommands[k.kind]
		if command == "" { // a module's type, which has only its size to go by
			k.big = k.bytes > limit
		} else if k.bytes == 0 || k.bytes > limit || k.loose() { // a member takes at least a byte
			lengths[k] = b.ask(ctx, command, k.name)
		}
	}
	err := b.run(ctx)
	for k, reply := range lengths {
		k.length = number(reply)
		k.big = k.length > a.limit(k)
	}
	return err
}

func (a *auditor) limit(k *key) int64 {
	if k.collection() {
		return a.BigCollection
	}
	return a.BigString
}
