package state

import (
	"context"
	_ "embed"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/outage"
)

// formatVersion is the field "v" of every hash in this package.
const formatVersion = 1

var (
	//go:embed swap.lua
	swapSource string
	swapScript = redis.NewScript(swapSource)
)

// errFull is the error for a patch that would take a hash past its limit.
var errFull = errors.New("the hash is full")

// fields are those of a hash. The stored form of a time is Unix milliseconds, and of the zero time 0.
type fields map[string]string

func (f fields) number(name string) int64 {
	n, _ := strconv.ParseInt(f[name], 10, 64)
	return n
}

func (f fields) time(name string) time.Time { return parseMillis(f[name]) }

// set stores a value unless it is the one that a missing field reads as.
func (f fields) set(name, value string) {
	if value != "" && value != "0" {
		f[name] = value
	}
}

func millis(t time.Time) string {
	if t.IsZero() {
		return "0"
	}
	return strconv.FormatInt(t.UnixMilli(), 10)
}

func parseMillis(text string) time.Time {
	if ms, _ := strconv.ParseInt(text, 10, 64); ms > 0 {
		return time.UnixMilli(ms)
	}
	return time.Time{}
}

// patch turns a hash's known fields from before into after. Fields that neither has are left alone.
type patch struct {
	before, after fields
	// ttl and limit, the most fields that the hash may have, are zero for none.
	ttl   time.Duration
	limit int
}

// args returns nil if there is nothing to write.
func (p patch) args(digest string) []any {
	var deleted, set []any
	for _, name := range slices.Sorted(maps.Keys(p.before)) {
		if _, kept := p.after[name]; !kept {
			deleted = append(deleted, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.after)) {
		if old, had := p.before[name]; !had || old != p.after[name] {
			set = append(set, name, p.after[name])
		}
	}
	if len(deleted)+len(set) == 0 {
		return nil
	}
	return slices.Concat([]any{digest, p.ttl.Milliseconds(), p.limit, len(deleted)}, deleted, set)
}

// swap reads hashes and writes the patches that edit returns, all in one pipeline. Where another writer
// comes in between, edit is called again. So it is after a lost reply, and must be safe to repeat.
func swap(ctx context.Context, rdb redis.Cmdable, keys []string, edit func(i int, f fields, now time.Time) (patch, error)) error {
	calls, places := make([]keyspace.Call, len(keys)), make([]int, len(keys))
	for i := range keys {
		calls[i], places[i] = keyspace.Call{Keys: keys[i : i+1], Args: []any{""}}, i
	}
	for len(calls) > 0 {
		replies, sent := keyspace.Run(ctx, rdb, swapScript, calls), places
		calls, places = nil, nil
		for at, reply := range replies {
			i := sent[at]
			args, err := answer(reply, func(f fields, now time.Time) (patch, error) { return edit(i, f, now) })
			if err != nil {
				return err
			}
			if args != nil {
				calls, places = append(calls, keyspace.Call{Keys: keys[i : i+1], Args: args}), append(places, i)
			}
		}
	}
	return nil
}

// answer returns the arguments of the call that must follow a reply of swap.lua, if one must.
func answer(reply *redis.Cmd, edit func(fields, time.Time) (patch, error)) ([]any, error) {
	items, err := reply.StringSlice()
	switch {
	case err != nil || len(items) == 1 && items[0] == "ok":
		return nil, err
	case len(items) == 1:
		return nil, outage.Permanent(errFull)
	}
	pairs, tail := items[:len(items)-3], items[len(items)-3:]
	f := make(fields, len(pairs)/2)
	for pair := range slices.Chunk(pairs, 2) {
		f[pair[0]] = pair[1]
	}
	if f.number("v") > formatVersion {
		return nil, outage.Permanent(ErrNewerFormat)
	}
	clock := fields{"s": tail[1], "µs": tail[2]}
	p, err := edit(f, time.UnixMilli(clock.number("s")*1000+clock.number("µs")/1000))
	return p.args(tail[0]), err
}
