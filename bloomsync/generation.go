package bloomsync

import (
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"math"
	"time"

	"github.com/bits-and-blooms/bloom/v3"
)

const (
	// A shard begins with its "complete" mark in bit 0 and, in bytes 1 to 7,
	// the time of its creation. The filter's bits follow.
	headerBytes = 8
	headerBits  = headerBytes * 8
	// maxShardBits leaves room for Redis's own header in an 8 KiB allocation.
	maxShardBits = (8176 - headerBytes) * 8
	maxShards    = 1 << 20
	maxHashes    = 64
	idLength     = 12
)

// generation is one bloom filter. Its id is never used again.
type generation struct {
	ID     string `json:"id"`
	Shards int    `json:"shards"`
	Bits   int    `json:"bits"` // in each shard, after the header
	Hashes int    `json:"hashes"`

	// What it was sized for. Fixed says that Capacity was configured.
	Capacity uint64  `json:"capacity"`
	Fixed    bool    `json:"fixed,omitempty"`
	Rate     float64 `json:"rate"`

	// What its build found: the table's estimate, the distinct keys, and the rate with those.
	Counted   uint64    `json:"counted"`
	Found     uint64    `json:"found"`
	FoundRate float64   `json:"found_rate"`
	Built     time.Time `json:"built,omitzero"`
}

// newGeneration sizes a generation for o.Capacity, or else for keys with room to grow.
func newGeneration(o Options, keys uint64) (generation, error) {
	if !(o.Rate >= 1e-12 && o.Rate < 1) {
		return generation{}, fmt.Errorf("the bloom rate is %v; set it to at least 1e-12 and under 1, such as 0.01", o.Rate)
	}
	capacity := float64(o.Capacity)
	if o.Capacity == 0 {
		capacity = max(1000, 1.5*float64(keys))
	}
	if capacity*-math.Log(o.Rate)/(math.Ln2*math.Ln2) > maxShards*maxShardBits {
		return generation{}, fmt.Errorf("a bloom filter for %.0f keys at rate %v needs over 8 GiB; lower its capacity or raise its rate", capacity, o.Rate)
	}
	bits, hashes := bloom.EstimateParameters(uint(capacity), o.Rate)
	shards := ceilDiv(int(bits), maxShardBits)
	return generation{
		ID:       rand.Text()[:idLength],
		Shards:   shards,
		Bits:     ceilDiv(ceilDiv(int(bits), shards), 8) * 8,
		Hashes:   int(hashes),
		Capacity: uint64(capacity),
		Fixed:    o.Capacity != 0,
		Rate:     o.Rate,
	}, nil
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func (g *generation) valid() bool {
	return g.Shards >= 1 && g.Shards <= maxShards &&
		g.Bits >= 8 && g.Bits <= maxShardBits && g.Bits%8 == 0 &&
		g.Hashes >= 1 && g.Hashes <= maxHashes
}

// is reports whether g, which may be nil, has this id.
func (g *generation) is(id string) bool { return g != nil && g.ID == id }

func (g *generation) shardBytes() int { return headerBytes + g.Bits/8 }

func (g *generation) shardOf(key string) int {
	return int(crc32.ChecksumIEEE([]byte(key)) % uint32(g.Shards))
}

// offsets returns the Redis bit offsets of a key in its shard.
func (g *generation) offsets(key string) []uint64 {
	offsets := bloom.Locations([]byte(key), uint(g.Hashes))
	for i, location := range offsets {
		offsets[i] = headerBits + location%uint64(g.Bits)
	}
	return offsets
}

// fillStats sums up some complete shards of a generation.
type fillStats struct {
	shards           int
	fill, rate, keys float64
}

// count takes in a shard with this many bits set.
func (c *fillStats) count(g *generation, set int) {
	fill := float64(set) / float64(g.Bits)
	c.shards++
	c.fill += fill
	c.rate += math.Pow(fill, float64(g.Hashes))
	c.keys += -float64(g.Bits) / float64(g.Hashes) * math.Log1p(-fill) // infinite for a full shard
}

func (c *fillStats) meanFill() float64 { return c.fill / float64(max(1, c.shards)) }
func (c *fillStats) meanRate() float64 { return c.rate / float64(max(1, c.shards)) }

// distinct estimates the keys in the whole generation, up to a limit.
func (c *fillStats) distinct(g *generation, limit uint64) uint64 {
	keys := c.keys / float64(max(1, c.shards)) * float64(g.Shards)
	return uint64(math.Round(min(keys, float64(limit))))
}
