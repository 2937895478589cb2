package sim

import (
	"flag"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	oneSeed = flag.Int64("seed", -1, "run only this seed, and print its steps if it fails or with -v")
	from    = flag.Uint64("from", 0, "the first seed")
	seeds   = flag.Uint64("seeds", 20, "how many seeds to run")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(1000) // Runs make much garbage, and keep little.
	m.Run()
}

func TestThePromiseHolds(t *testing.T) {
	if *oneSeed >= 0 {
		var trace strings.Builder
		err := newSimulator(t, safeguards{}).run(uint64(*oneSeed), &trace)
		t.Log("\n" + trace.String())
		require.NoError(t, err)
		return
	}
	eachSeed(t, *seeds, func(s simulator, seed uint64) {
		if err := s.run(seed, nil); err != nil {
			s.t.Errorf("%v; for the steps, run: make sim SEED=%d", err, seed)
		}
	})
}

func TestASeedRepeatsItsRunExactly(t *testing.T) {
	eachSeed(t, max(2, *seeds/100), func(s simulator, seed uint64) {
		var first, second strings.Builder
		_, _ = s.run(seed, &first), s.run(seed, &second) // The other test judges the result.
		a, b := strings.Split(first.String(), "\n"), strings.Split(second.String(), "\n")
		require.Greater(s.t, len(a), 100)
		for i := range min(len(a), len(b)) {
			require.Equal(s.t, a[i], b[i], "seed %d, step %d, after:\n%s", seed, i, strings.Join(a[max(0, i-8):i], "\n"))
		}
	})
}

// eachSeed shares some seeds among the processors.
func eachSeed(t *testing.T, count uint64, run func(s simulator, seed uint64)) {
	var next atomic.Uint64
	for range runtime.GOMAXPROCS(0) {
		t.Run("seeds", func(t *testing.T) {
			t.Parallel()
			s := newSimulator(t, safeguards{})
			for n := next.Add(1); n <= count; n = next.Add(1) {
				run(s, *from+n-1)
			}
		})
	}
}
