package consistency

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	_ "github.com/rebuilder/rebuilder/internal/testenv/oneproc" // the race detector needs it
)

// deployment is some workers, their Redis, and a MySQL whose clock is not theirs.
type deployment struct {
	workers [2]*Meter
	stop    func()

	mu     sync.Mutex
	window Window
	saves  int
	// ahead is MySQL's clock less ours, and trip the time of each way to it.
	ahead, trip        time.Duration
	redisErr, mysqlErr error
	// losesReplies has Redis make a change and then fail.
	losesReplies bool
}

var errDown = errors.New("down")

func (d *deployment) UpdateWindow(_ context.Context, edit func(*Window, time.Time)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.saves++; d.redisErr != nil {
		return d.redisErr
	}
	overtaken := d.window
	edit(&overtaken, time.Now())
	if edit(&d.window, time.Now()); d.losesReplies {
		return errDown
	}
	return nil
}

func (d *deployment) set(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

func (d *deployment) readClock(context.Context) (now time.Time, err error) {
	time.Sleep(d.trip)
	defer time.Sleep(d.trip)
	d.set(func() { now, err = time.Now().Add(d.ahead), d.mysqlErr })
	return now, err
}

func deploy(t *testing.T, d *deployment, test func(*testing.T, *deployment)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		for i := range d.workers {
			d.workers[i] = NewMeter()
			running.Go(func() { assert.ErrorIs(t, d.workers[i].Run(ctx, d, Clocks{"": d.readClock}), context.Canceled) })
		}
		d.stop = func() { cancel(); running.Wait() }
		defer d.stop()
		time.Sleep(time.Second + 123*time.Microsecond)
		test(t, d)
	})
}

// change is one of the commit with a number, which was made so long ago.
func (d *deployment) change(number int, ago time.Duration) cdc.Change {
	return cdc.Change{Op: cdc.OpUpdate, Origin: cdc.Origin{
		Server: "a", File: "binlog.1", Offset: 4 + 300*uint64(number), GTID: fmt.Sprint("a:", number), Time: time.Now().Add(d.ahead - ago),
	}}
}

func commitsOf(changes ...cdc.Change) (cs Commits) {
	for i := range changes {
		cs.Note(&changes[i])
	}
	return cs
}

func (d *deployment) right(worker int, changes ...cdc.Change) {
	d.workers[worker].Right(commitsOf(changes...), time.Now())
}

func (d *deployment) stored() (c Counts) {
	synctest.Wait()
	d.set(func() { c, _ = d.window.Counts(time.Now()) })
	return c
}

// counts waits for the workers to store what they have.
func (d *deployment) counts() Counts {
	time.Sleep(savePause + time.Millisecond)
	return d.stored()
}

// exported adds up the workers' metrics.
func (d *deployment) exported() (commits int64, late [Classes - 1]int64) {
	for _, m := range d.workers {
		m.Metrics.mu.Lock()
		commits += m.total.Commits
		for i := range late {
			late[i] += m.total.Late[i]
		}
		m.Metrics.mu.Unlock()
	}
	return commits, late
}

func TestCommitsAreTimedByMySQLsClock(t *testing.T) {
	for _, ahead := range []time.Duration{0, time.Hour, -time.Hour} {
		deploy(t, &deployment{ahead: ahead}, func(t *testing.T, d *deployment) {
			for i, limit := range Limits() {
				d.right(0, d.change(2*i, limit), d.change(2*i+1, limit+time.Microsecond))
			}
			assert.Equal(t, Counts{Commits: 8, Samples: 8, Late: [4]int64{7, 5, 3, 1}}, d.counts())
		})
	}
}

func TestCommitsFarApartInOneBatchNeverLookSoonerThanTheyWere(t *testing.T) {
	deploy(t, &deployment{}, func(t *testing.T, d *deployment) {
		d.right(0, d.change(1, time.Millisecond), d.change(2, 1<<32*time.Microsecond))
		assert.Equal(t, [4]int64{1, 1, 1, 1}, d.counts().Late)
		assert.Equal(t, 1, commitsOf(d.change(1, time.Hour), d.change(2, 0)).Since(time.Now()).Len())
	})
}

func TestASlowAnswerFromTheClockNeverShortensADelay(t *testing.T) {
	deploy(t, &deployment{trip: 20 * time.Millisecond}, func(t *testing.T, d *deployment) {
		d.right(0, d.change(1, 101*time.Millisecond), d.change(2, 79*time.Millisecond))
		assert.Equal(t, [4]int64{2, 1}, d.counts().Late)
	})
}

func TestACommitThatTheClockCannotTimeIsLateUntilThatIsReadAgain(t *testing.T) {
	for name, c := range map[string]struct {
		before  error
		disturb func(d *deployment, c *cdc.Change)
	}{
		"never read":     {errDown, func(d *deployment, _ *cdc.Change) { d.mysqlErr = nil }},
		"set forward":    {nil, func(d *deployment, c *cdc.Change) { d.ahead, c.Origin.Time = time.Hour, c.Origin.Time.Add(time.Hour) }},
		"another server": {nil, func(_ *deployment, c *cdc.Change) { c.Origin.Server = "b" }},
	} {
		deploy(t, &deployment{mysqlErr: c.before}, func(t *testing.T, d *deployment) {
			d.workers[0].mu.Lock()
			d.workers[0].clockOf("").server = "a"
			d.workers[0].mu.Unlock()
			first := d.change(1, time.Millisecond)
			d.set(func() { c.disturb(d, &first) })
			d.right(0, first)
			time.Sleep(shortestClockPause)
			second := d.change(2, time.Millisecond)
			second.Origin.Server = first.Origin.Server
			d.right(0, second)
			assert.Equal(t, Counts{Commits: 2, Samples: 2, Late: [4]int64{1, 1, 1, 1}}, d.counts(), name)
		})
	}
}

func TestACommitCountsOnceAndAsLateAsItsLastKey(t *testing.T) {
	deploy(t, &deployment{}, func(t *testing.T, d *deployment) {
		large, small, swept := d.change(1, time.Millisecond), d.change(2, time.Millisecond), d.change(3, time.Millisecond)
		d.right(0, slices.Repeat([]cdc.Change{large}, 1000)...)
		d.right(0, large, small, swept)
		d.right(1, small)
		assert.Equal(t, Counts{Commits: 3, Samples: 3}, d.counts())

		d.right(1, large)
		d.workers[0].Late(commitsOf(swept))
		d.workers[1].Late(commitsOf(swept))
		assert.Equal(t, Counts{Commits: 3, Samples: 3, Late: [4]int64{2, 2, 2, 1}}, d.counts())
		commits, late := d.exported()
		assert.EqualValues(t, 3, commits)
		assert.Equal(t, [4]int64{2, 2, 2, 1}, late)
	})
}

func TestCommitsAreToldApartByWhateverTheSourceGives(t *testing.T) {
	at := time.Unix(1_800_000_000, 0)
	row := func(id string) []cdc.Value { return []cdc.Value{{Kind: cdc.Number, Data: id}} }
	hashes := map[uint32]bool{}
	for _, source := range []string{"", "eu", "us"} {
		cs := Commits{Source: source}
		for _, c := range []cdc.Change{
			{Origin: cdc.Origin{GTID: "0-1-7", Time: at}}, {Origin: cdc.Origin{GTID: "0-1-8", Time: at}},
			{Origin: cdc.Origin{Offset: 4, Time: at}}, {Origin: cdc.Origin{Offset: 5, Time: at}}, {Origin: cdc.Origin{File: "next", Offset: 5, Time: at.Add(time.Minute)}},
			{Origin: cdc.Origin{Time: at}, After: row("1")}, {Origin: cdc.Origin{Time: at}, After: row("2")},
		} {
			cs.Note(&c)
			cs.Note(&c)
		}
		require.Equal(t, 7, cs.Len())
		cs.Note(&cdc.Change{Origin: cdc.Origin{GTID: "0-1-7", Offset: 9, Time: at}}) // A producer gives each statement's offset.
		assert.Equal(t, 1, cs.Since(at.Add(time.Minute+time.Second/2)).Len())
		for _, c := range cs.list {
			hashes[c.hash] = true
		}
	}
	assert.Len(t, hashes, 21)
}

// Workers of different releases must pick the same commits.
func TestTheHashOfACommitIsFixed(t *testing.T) {
	cs := commitsOf(cdc.Change{Origin: cdc.Origin{GTID: "0-1-7"}}, cdc.Change{Origin: cdc.Origin{Offset: 4, Time: time.Unix(1_800_000_000, 0)}})
	assert.Equal(t, []uint32{0x900d081b, 0x2fa3173f}, []uint32{cs.list[0].hash, cs.list[1].hash})
}

func TestBusyTimesWeighAsMuchAsTheirCommits(t *testing.T) {
	deploy(t, &deployment{}, func(t *testing.T, d *deployment) {
		number := 0
		send := func(worker, commits int, ago time.Duration) {
			var changes []cdc.Change
			for range commits {
				number++
				changes = append(changes, d.change(number, ago))
			}
			d.right(worker, changes...)
		}
		for i := range 50 {
			send(i%2, 201, time.Millisecond)
			time.Sleep(time.Second)
		}
		send(0, 40_000, 50*time.Millisecond)
		send(0, 7, 500*time.Millisecond)
		c := d.counts()
		assert.InEpsilon(t, number, c.Commits, 0.07)
		share, _ := c.Share(0)
		assert.InDelta(t, 0.2, share, 0.03)
		assert.EqualValues(t, 7, c.Late[1], "rare ones are counted exactly")
		assert.Equal(t, 2*SetSize+7, c.Samples)
		assert.True(t, c.Estimated)
		commits, late := d.exported()
		assert.Equal(t, c.Commits, commits)
		assert.Equal(t, c.Late, late)
	})
}

func TestCountsAreExactUntilAClassIsFull(t *testing.T) {
	var s Sample
	for hash := range uint32(3000) {
		s.Sets[hash%2].add(hash)
	}
	assert.Equal(t, Counts{Commits: 3000, Samples: 3000, Late: [4]int64{1500}}, s.counts())
}

func TestEstimatesAreUnbiasedAndAsCloseAsTheManualSays(t *testing.T) {
	const runs, commits = 20, 10_000
	var sum, squares float64
	for run := range runs {
		var set Set
		for i := range commits {
			c := cdc.Change{Origin: cdc.Origin{Offset: uint64(4 + 300*i), Time: time.UnixMicro(1_800_000_000e6 + int64(run*1e9+250*i))}}
			set.add(commitsOf(c).list[0].hash)
		}
		off := float64(set.count())/commits - 1
		sum, squares = sum+off, squares+off*off
	}
	assert.InDelta(t, 0, sum/runs, 0.015)
	assert.Less(t, squares/runs, 0.03*0.03)
}

func TestSetsMergeIntoTheOneThatASingleWorkerWouldMake(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{0, 10, SetSize, 3 * SetSize} {
		var whole Set
		var parts [2]Set
		for range n {
			hash := random.Uint32()
			whole.add(hash)
			parts[random.IntN(2)].add(hash)
			parts[random.IntN(2)].add(hash)
		}
		assert.Equal(t, whole.Encode(), union(parts[0], DecodeSet(parts[1].Encode()), SetSize).Encode())
	}
	assert.Equal(t, Set{1, 2}, DecodeSet("\x00\x00\x00\x02\x00\x00\x00\x01\x00\x00\x00\x02odd"))
}

func TestCoarseTimesLeaveSharesUnknown(t *testing.T) {
	const exact, whole, none, gap = 0, 1, 2, 3
	for name, c := range map[string]struct {
		commits []int
		known   []bool
	}{
		"no commits":              {nil, []bool{false, false, false, false}},
		"whole seconds":           {[]int{whole}, []bool{false, false, false, true}},
		"on the second by chance": {[]int{exact, whole, exact, whole}, []bool{true, true, true, true}},
		"a producer is replaced":  {[]int{exact, whole, whole}, []bool{false, false, false, true}},
		"no time":                 {[]int{exact, none}, []bool{false, false, false, false}},
		"a gap":                   {[]int{exact, gap}, []bool{false, false, false, false}},
	} {
		deploy(t, &deployment{}, func(t *testing.T, d *deployment) {
			for i, kind := range c.commits {
				time.Sleep(time.Second)
				switch change := d.change(i, time.Microsecond); kind {
				case gap:
					d.workers[0].Late(commitsOf(cdc.Change{Op: cdc.OpUnknown, Origin: cdc.Origin{Time: time.Now()}}))
				default:
					change.Origin.Time = []time.Time{change.Origin.Time, change.Origin.Time.Truncate(time.Second), {}}[kind]
					d.right(0, change)
				}
			}
			counts := d.counts()
			for limit, want := range c.known {
				_, known := counts.Share(limit)
				assert.Equal(t, want, known, "%s, limit %d", name, limit)
			}
		})
	}
}

func TestACommitLeavesTheWindowAndAnIdleMeterStoresNothing(t *testing.T) {
	deploy(t, &deployment{}, func(t *testing.T, d *deployment) {
		d.workers[0].Late(commitsOf(d.change(1, 0)))
		time.Sleep(Period - time.Minute)
		d.right(0, d.change(2, 0))
		assert.Equal(t, Counts{Commits: 2, Samples: 2, Late: [4]int64{1, 1, 1, 1}}, d.counts())
		_, period := d.window.Counts(time.Now())
		assert.Equal(t, Period-time.Minute+savePause+time.Millisecond, period)
		time.Sleep(time.Minute)
		assert.Equal(t, Counts{Commits: 1, Samples: 1}, d.stored())
		time.Sleep(Period)
		assert.Zero(t, d.stored())
		assert.Equal(t, 2, d.saves)
	})
}

func TestTheFirstCommitsAfterAStallAreStoredAtOnce(t *testing.T) {
	deploy(t, &deployment{}, func(t *testing.T, d *deployment) {
		for i := range 10 {
			d.right(0, d.change(i, 5*time.Second))
			assert.EqualValues(t, 1, d.stored().Late[2])
		}
		d.stop()
		assert.EqualValues(t, 10, d.stored().Late[2], "the rest are stored at the end")
	})
}

func TestAnOutageOfRedisLosesNoCommitAndCountsNoneTwice(t *testing.T) {
	for _, d := range []*deployment{{redisErr: errDown}, {losesReplies: true}} {
		deploy(t, d, func(t *testing.T, d *deployment) {
			for i := range 3 {
				d.right(0, d.change(i, 50*time.Millisecond))
				d.counts()
			}
			d.set(func() { d.redisErr, d.losesReplies = nil, false })
			assert.Equal(t, Counts{Commits: 3, Samples: 3, Late: [4]int64{3}}, d.counts())
			commits, late := d.exported()
			assert.EqualValues(t, 3, commits)
			assert.Equal(t, [4]int64{3}, late)
		})
	}
}

type memory struct{ window Window }

func (m *memory) UpdateWindow(_ context.Context, edit func(*Window, time.Time)) error {
	edit(&m.window, time.Now())
	return nil
}

func cpuTime(b *testing.B) int64 {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano()
}

// BenchmarkMeter gives the cost for a change, where the sample is stored after every 200,000 of them.
func BenchmarkMeter(b *testing.B) {
	const batch, perSave = 2000, 200_000
	for _, rows := range []int{1, 100} {
		b.Run(fmt.Sprint(rows, "-row"), func(b *testing.B) {
			m, store, now, changes := NewMeter(), &memory{}, time.Now(), make([]cdc.Change, batch)
			m.clockOf("").asked, m.clockOf("").answer = now, now
			for i := range changes {
				changes[i].Origin = cdc.Origin{
					File: "binlog.000001", Offset: uint64(4 + i/rows), GTID: fmt.Sprint("3e11fa47-71ca-11e1-9e33-c80aa9429562:", i/rows), Time: now.Add(-time.Duration(i/rows*rows) * 11 * time.Microsecond),
				}
			}
			done, began := 0, cpuTime(b)
			for b.Loop() {
				cs := commitsOf(changes...)
				for i := range cs.list { // Each batch has new commits.
					cs.list[i].hash += uint32(scramble(uint64(done)))
				}
				m.Right(cs, now)
				if done += batch; done%perSave == 0 {
					m.save(b.Context(), store)
				}
			}
			b.ReportMetric(float64(cpuTime(b)-began)/float64(done), "cpu-ns/change")
		})
	}
}
