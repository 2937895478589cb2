// Package consistency measures what share of commits are right in Redis within a time.
//
// The keys of one commit may be handled in many passes, by many workers, and again after a crash. So each pass only
// names its commits, and the class of its delay. A commit is late if any pass has named it so, and is counted once.
package consistency

import (
	"encoding/binary"
	"math"
	"slices"
	"time"
)

const (
	// SetSize is how many commits of a class are kept. Up to so many are counted exactly, and more to about 2%.
	SetSize = 2048
	// Classes counts those of delay: one up to each limit, and one beyond the last.
	Classes = 5
	// Unbounded is the resolution of commits that have no time, or that could not be read.
	Unbounded = 24 * time.Hour
)

// Limits returns the times for which a share is given.
func Limits() [Classes - 1]time.Duration {
	return [...]time.Duration{10 * time.Millisecond, 100 * time.Millisecond, time.Second, 10 * time.Second}
}

// Set has the lowest of the hashes that were added, in order. Which those are depends on neither the time, the batch nor the
// worker that brought them. So they are a fair sample, and two sets merge into the one that a single worker would have made.
type Set []uint32

func (s *Set) add(hash uint32) {
	if len(*s) < SetSize || hash < (*s)[SetSize-1] {
		s.insert(hash)
	}
}

func (s *Set) insert(hash uint32) {
	if at, has := slices.BinarySearch(*s, hash); !has {
		*s = slices.Insert((*s)[:min(len(*s), SetSize-1)], at, hash)
	}
}

// union returns a new set, with no more than limit hashes.
func union(a, b Set, limit int) Set {
	both := make(Set, 0, min(len(a)+len(b), limit))
	for len(both) < limit && len(a)+len(b) > 0 {
		if len(a) == 0 || len(b) > 0 && b[0] < a[0] {
			a, b = b, a
		}
		if len(b) > 0 && b[0] == a[0] {
			b = b[1:]
		}
		both, a = append(both, a[0]), a[1:]
	}
	return both
}

// count estimates how many hashes were added, from how closely the lowest lie.
func (s Set) count() int64 {
	if len(s) < SetSize {
		return int64(len(s))
	}
	return max(int64(len(s)), (SetSize-1)<<32/(int64(s[SetSize-1])+1))
}

// Encode returns the stored form, four big-endian bytes for each hash.
func (s Set) Encode() string {
	data := make([]byte, 0, 4*len(s))
	for _, hash := range s {
		data = binary.BigEndian.AppendUint32(data, hash)
	}
	return string(data)
}

// DecodeSet reverses Encode. It makes a valid set of any bytes.
func DecodeSet(data string) (s Set) {
	for hash := range slices.Chunk([]byte(data[:len(data)/4*4]), 4) {
		s = append(s, binary.BigEndian.Uint32(hash))
	}
	slices.Sort(s)
	s = slices.Compact(s)
	return s[:min(len(s), SetSize)]
}

// Sample has some commits, by the class of their delay. One that is in several classes belongs to the slowest.
type Sample struct {
	Sets [Classes]Set
	// Resolution is that of the coarsest commit time. No share is known for a limit that is not above it.
	Resolution time.Duration
}

func (s *Sample) isEmpty() bool {
	return !slices.ContainsFunc(s.Sets[:], func(set Set) bool { return len(set) > 0 })
}

func (s *Sample) merge(other Sample) {
	for class, set := range other.Sets {
		if len(set) > 0 {
			s.Sets[class] = union(s.Sets[class], set, SetSize)
		}
	}
	s.Resolution = max(s.Resolution, other.Resolution)
}

// Counts is what a sample says of all commits.
type Counts struct {
	// Commits counts them all, and Late those that took longer than each limit.
	Commits int64
	Late    [Classes - 1]int64
	// Samples counts the commits that are kept. Estimated says that those may not be all.
	Samples    int
	Estimated  bool
	Resolution time.Duration
}

func (s *Sample) counts() Counts {
	c := Counts{Resolution: s.Resolution}
	var slower Set
	for class := Classes - 1; class >= 0; class-- {
		slower = union(slower, s.Sets[class], math.MaxInt)
		c.Commits, c.Samples = int64(len(slower)), len(slower)
		if c.Estimated = c.Estimated || len(s.Sets[class]) == SetSize; c.Estimated {
			c.Commits = slower.count()
		}
		if class > 0 {
			c.Late[class-1] = c.Commits
		}
	}
	return c
}

// Share returns that of the commits which were right within one of the limits, and whether it is known.
func (c Counts) Share(limit int) (share float64, known bool) {
	if c.Commits == 0 || Limits()[limit] <= c.Resolution {
		return 0, false
	}
	return float64(c.Commits-c.Late[limit]) / float64(c.Commits), true
}
