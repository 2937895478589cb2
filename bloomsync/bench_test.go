package bloomsync

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/testenv"
)

const (
	benchKeys = 100_000
	// A round looks up this many keys, of which half are in the filter.
	roundSize  = 2000
	roundFirst = benchKeys - roundSize/2
)

// round returns how long its lookups took, and how many said "maybe".
type round func(callers int) (took time.Duration, maybe int)

// BenchmarkLookup alternates rounds of single lookups with Redisson's
// RBloomFilter, on one Redis, once the JVM is warm. It reports our speed as a
// multiple of Redisson's: the median over rounds, and the quartiles.
func BenchmarkLookup(b *testing.B) {
	server := testenv.StartRedis(b)
	f := builtFixture(b, benchKeys, Options{Redis: server.Client, Capacity: benchKeys})
	ours, theirs := f.round, startRedisson(b, server.URL)
	for range 25 {
		ours(16)
		theirs(16)
	}
	for _, callers := range []int{1, 16} {
		b.Run(fmt.Sprintf("callers=%d", callers), func(b *testing.B) {
			var ratios []float64
			var total time.Duration
			for b.Loop() {
				ourTime, ourMaybe := ours(callers)
				theirTime, theirMaybe := theirs(callers)
				require.InDelta(b, roundSize/2+15, ourMaybe, 15)
				require.InDelta(b, roundSize/2+15, theirMaybe, 15)
				ratios, total = append(ratios, float64(theirTime)/float64(ourTime)), total+ourTime
			}
			slices.Sort(ratios)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(len(ratios)*roundSize)/total.Seconds(), "lookups/s")
			b.ReportMetric(ratios[len(ratios)/2], "speed/Redisson")
			b.ReportMetric(ratios[len(ratios)/4], "speed/Redisson-p25")
			b.ReportMetric(ratios[len(ratios)*3/4], "speed/Redisson-p75")
		})
	}
}

func (f *fixture) round(callers int) (time.Duration, int) {
	keys := keyRange(roundFirst, roundSize)
	var next, maybe atomic.Int64
	var group sync.WaitGroup
	began := time.Now()
	for range callers {
		group.Go(func() {
			for i := next.Add(1) - 1; i < roundSize; i = next.Add(1) - 1 {
				if answers, _ := f.Check(f.t.Context(), keys[i]); answers[0] != Absent {
					maybe.Add(1)
				}
			}
		})
	}
	group.Wait()
	return time.Since(began), int(maybe.Load())
}

// fetched returns the path that a script prints.
func fetched(b *testing.B, script, what string) string {
	fetch := exec.Command(script, what)
	fetch.Stderr = os.Stderr
	path, err := fetch.Output()
	require.NoError(b, err)
	return strings.TrimSpace(string(path))
}

func startRedisson(b *testing.B, url string) round {
	jdk, libraries := filepath.Dir(fetched(b, "../deploy/servers.sh", "jdk")), fetched(b, "testdata/redisson/fetch.sh", b.TempDir())
	java := exec.CommandContext(b.Context(), filepath.Join(jdk, "java"), "-cp", libraries+"/*", "testdata/redisson/Lookup.java", url, strconv.Itoa(benchKeys))
	java.Stderr = os.Stderr
	in, err := java.StdinPipe()
	require.NoError(b, err)
	out, err := java.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, java.Start())
	b.Cleanup(func() { _ = java.Wait() })
	replies := bufio.NewReader(out)
	return func(callers int) (took time.Duration, maybe int) {
		fmt.Fprintln(in, roundFirst, roundSize, callers)
		_, err := fmt.Fscanln(replies, &took, &maybe)
		require.NoError(b, err)
		return took, maybe
	}
}

// BenchmarkAdd reports the keys added each second, in batches of 1,000.
func BenchmarkAdd(b *testing.B) {
	f := builtFixture(b, 0, Options{Capacity: 1_000_000})
	keys := keyRange(0, 1000)
	for b.Loop() {
		require.NoError(b, f.Add(b.Context(), keys...))
	}
	b.ReportMetric(float64(b.N*len(keys))/b.Elapsed().Seconds(), "keys/s")
}

// BenchmarkBuild reports the keys built in each second, from a table in memory.
func BenchmarkBuild(b *testing.B) {
	f := newFixture(b, 1_000_000, Options{})
	for b.Loop() {
		f.mustBuild()
	}
	b.ReportMetric(float64(b.N)*1e6/b.Elapsed().Seconds(), "keys/s")
}
