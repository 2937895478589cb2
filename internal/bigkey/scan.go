package bigkey

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
)

// ScanOptions says what to look for.
type ScanOptions struct {
	Limits Limits
	// Top is the most keys to return.
	Top int
	// Rate is how many keys a second are looked at. Zero lifts the limit.
	Rate int
	// Progress is told how many keys have been looked at, and how many there were at the start.
	Progress func(done, total int64)
}

// Census is what a scan found. Redis may show a key twice while it resizes its table, so the counts can be a little high.
type Census struct {
	Scanned, Found int64
	// Biggest is in order of memory, or where Redis withholds that, of how far each key is over its limit.
	Biggest []Key
}

// Scan finds the bigkeys of every master. It reads no value, and runs no script.
func Scan(ctx context.Context, rdb redis.UniversalClient, o ScanOptions) (c Census, err error) {
	total := rdb.DBSize(ctx).Val() // Without it, only the time left is missing.
	step := min(1000, max(1, cmp.Or(o.Rate, math.MaxInt)/10))
	err = keyspace.ScanPaced(ctx, rdb, o.Rate, step, func(names []string) error {
		keys, err := Measure(ctx, rdb, names)
		if err != nil {
			return err
		}
		keys = slices.DeleteFunc(keys, func(k Key) bool { return !o.Limits.IsBig(k) })
		weigh(ctx, rdb, keys)
		c.Scanned, c.Found = c.Scanned+int64(len(names)), c.Found+int64(len(keys))
		if c.Biggest = append(c.Biggest, keys...); len(c.Biggest)/2 > o.Top {
			c.Biggest = o.biggest(c.Biggest)
		}
		o.Progress(c.Scanned, total)
		return nil
	})
	c.Biggest = o.biggest(c.Biggest)
	return c, err
}

func (o ScanOptions) biggest(keys []Key) []Key {
	slices.SortFunc(keys, func(a, b Key) int { return strings.Compare(a.Name, b.Name) })
	keys = slices.CompactFunc(keys, func(a, b Key) bool { return a.Name == b.Name })
	slices.SortStableFunc(keys, func(a, b Key) int {
		return cmp.Or(cmp.Compare(b.Memory, a.Memory), cmp.Compare(o.Limits.excess(b), o.Limits.excess(a)))
	})
	return keys[:min(len(keys), o.Top)]
}
