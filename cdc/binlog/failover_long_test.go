//go:build long

package binlog_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestReplicasAndFailoverWithoutGTIDs(t *testing.T) {
	t.Parallel()
	version := testenv.MySQLVersion()
	if version == "mariadb" { // which always has them
		version = "8.4"
	}
	replicasAndFailover(t, testenv.MySQLOptions{Version: version, GTID: new(false)})
}

func TestFailoverBehindOneAddressAfterACrash(t *testing.T) {
	withAndWithoutGTIDs(t, func(t *testing.T, o testenv.MySQLOptions) {
		p := newPair(t, o)
		address := testenv.NewProxy(t, p.Server.Addr)
		p.options.MySQL = via(p.options.MySQL, address.Addr)
		p.survives(t, func(primary *testenv.MySQLServer) {
			primary.Kill(t)
			address.SetTarget(p.replica.Addr)
		})
	})
}

func TestAListedHostThatIsMadeReadOnlyEarnsNoMarks(t *testing.T) {
	s := privateShop(t)
	s.options.Hosts = []*mysql.Config{s.options.MySQL, via(s.options.MySQL, testenv.FreeAddr(t))}
	r := s.start(t)
	s.Server.Exec(t, "SET GLOBAL read_only = ON")
	from := s.now(t)
	time.Sleep(3 * time.Second) // Six marks would be due.
	until := s.now(t)
	s.Server.Exec(t, "SET GLOBAL read_only = OFF")
	s.catchUp(t, r)
	meanwhile := slices.DeleteFunc(r.marks(), func(m cdc.Mark) bool { return m.Time.Before(from) || m.Time.After(until) })
	assert.LessOrEqual(t, len(meanwhile), 1, "only a look that was under way at the end may earn its time")
}

// survives fails over under a reader and its standby, either of which may get the lock on the new source.
func (p *pair) survives(t *testing.T, failOver func(primary *testenv.MySQLServer)) {
	sink := &recorder{}
	first, second := p.startWith(t, sink), launch(t, p.options, sink)
	testenv.Eventually(t, "a standby", func() bool { return second.Status().Standby })
	primary, old := p.Server, first.Status().Server
	p.insert(t, 1)
	p.awaitOnReplica(t, 1)
	p.catchUp(t, first)

	p.replica.Promote(t)
	p.Database = p.replica.Open(t, p.Name)
	p.insert(t, 2)
	failOver(primary)
	testenv.Eventually(t, "one reads the new source and one stands by", func() bool {
		a, b := first.Status(), second.Status()
		return a.Server != old && b.Server != old && (a.Reading && b.Standby || a.Standby && b.Reading)
	})
	p.insert(t, 3)
	sink.awaitID(t, 3)
	if p.gtids {
		assert.Equal(t, []int{1, 2, 3}, slices.Compact(sink.ids()))
		assert.Empty(t, sink.gaps())
	} else {
		assert.Equal(t, []int{1, 3}, sink.ids())
		assert.Len(t, sink.gaps(), 1)
	}
}

func TestReplicaThatCrashesGetsWhatItMissedAgain(t *testing.T) {
	withAndWithoutGTIDs(t, func(t *testing.T, o testenv.MySQLOptions) {
		p := newPair(t, o)
		p.options.Replicas = []*mysql.Config{via(p.options.MySQL, p.replica.Addr)}
		sink := &recorder{}
		readable := readsBack(t, p.replica.Open(t, "").DB, p.items())
		sink.inspect = func(ctx context.Context, b cdc.Batch) error {
			if len(sink.rows()) == 0 {
				return nil
			}
			return readable.Apply(ctx, b)
		}
		r := p.startWith(t, sink)
		p.catchUp(t, r)
		p.replica.Exec(t, "STOP REPLICA; FLUSH LOCAL ENGINE LOGS") // so that the crash does not take it back in time
		p.replica.Kill(t)
		p.insert(t, 1)
		r.awaitID(t, 1)
		require.Len(t, r.Status().PassedOver, 1)

		p.replica.Start(t)
		p.catchUp(t, r)
		assert.Equal(t, []int{1, 1}, r.ids())
		assert.Empty(t, r.Status().PassedOver)
	})
}

func TestServerThatFreezesIsNoticedAndLosesNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.StartMySQL(t, testenv.MySQLOptions{}).Database(t))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	sink, done := &recorder{}, make(chan error, 1)
	go func() { done <- binlog.Follow(ctx, s.options, sink) }() // with no lock, only missing heartbeats show the silence
	sink.awaitMark(t, s.now(t))

	s.Server.Pause(t)
	testenv.Eventually(t, "a warning", func() bool { return s.log.count("waiting for MySQL") > 0 })
	s.Server.Resume(t)
	s.insert(t, 1)
	sink.awaitID(t, 1)
	cancel()
	require.NoError(t, <-done)
	assert.Empty(t, sink.gaps())
	assert.Equal(t, 1, s.log.count("i/o timeout"))
	assert.Equal(t, 1, s.log.count("is back"))
}
