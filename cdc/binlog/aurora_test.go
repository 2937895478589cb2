package binlog_test

import (
	"context"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/cdc/internal/fence"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

type report = testenv.AuroraReport

// cluster is an imitation of Aurora, with the instances one and two. The shared server stands for its storage.
type cluster struct {
	*shop
	one, two *testenv.Imitation
	// endpoint is the cluster's, and leads to one at first.
	endpoint *testenv.Proxy
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{shop: sharedShop(t)}
	c.one, c.two = c.Server.Imitate(t, testenv.AuroraWriter("one", report{Instance: "two"})), c.Server.Imitate(t, testenv.AuroraReader("two"))
	c.endpoint = testenv.NewProxy(t, c.one.Addr)
	c.options.MySQL = via(c.options.MySQL, c.endpoint.Addr)
	return c
}

func TestAnImitatedAuroraReaderIsWaitedForByItsLag(t *testing.T) {
	c := newCluster(t)
	c.options.Replicas = []*mysql.Config{c.two.Via(c.options.MySQL)}
	r := c.start(t)
	c.insert(t, 1)
	c.catchUp(t, r)
	assert.Equal(t, []string{c.two.Addr}, r.Status().Estimated)
	assert.Equal(t, 1, c.log.count("which is an estimate"))

	c.one.Become(testenv.AuroraWriter("one", report{Instance: "two", Lag: time.Hour}))
	c.insert(t, 2)
	committed := c.now(t)
	r.awaitID(t, 2)
	require.Len(t, r.Status().PassedOver, 1, "the change was passed on as if the reader showed it")
	testenv.Eventually(t, "a doubt", func() bool {
		return slices.ContainsFunc(r.Status().Doubts, func(d cdc.Doubt) bool { return d.Missing == cdc.Fenced })
	})
	assert.False(t, slices.ContainsFunc(r.marks(), func(m cdc.Mark) bool { return m.Time.After(committed) }))

	c.one.Become(testenv.AuroraWriter("one", report{Instance: "two", Lag: 20 * time.Millisecond}))
	c.catchUp(t, r)
	assert.Equal(t, []int{1, 2, 2}, r.ids(), "what the reader missed is sent again")
}

// named returns a config that reaches an imitation by the endpoint of an instance.
func (c *cluster) named(instance string, i *testenv.Imitation) *mysql.Config {
	config := via(c.options.MySQL, instance+".aurora.invalid:3306")
	config.DialFunc = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, i.Addr)
	}
	return config
}

func TestWhichReportsOfAnImitatedAuroraCount(t *testing.T) {
	c := newCluster(t)
	writer, err := server.Connect(t.Context(), c.options.MySQL)
	require.NoError(t, err)
	defer writer.Close()
	own, shared := fence.NewReplica(c.named("two", c.two)), fence.NewReplica(c.two.Via(c.options.MySQL))
	defer own.Close()
	defer shared.Close()
	const long, short = time.Minute, 200 * time.Millisecond
	wait := func(r *fence.Replica, target fence.Target, timeout time.Duration, reports ...report) error {
		c.one.Become(testenv.AuroraWriter("one", reports...))
		return r.Wait(t.Context(), writer, target, timeout)
	}
	two, slow := report{Instance: "two"}, report{Instance: "three", Lag: time.Hour}

	assert.NoError(t, wait(own, fence.Target{}, long, two, slow), "an instance's endpoint leads to no other reader")
	assert.Error(t, wait(shared, fence.Target{}, short, two, slow), "any other endpoint may")
	assert.NoError(t, wait(shared, fence.Target{}, long, two, report{Instance: "removed", Age: time.Hour}))
	assert.Error(t, wait(own, fence.Target{}, short, report{Instance: "two", Age: 30 * time.Second}), "a report from before the change shows nothing")
	assert.Error(t, wait(own, fence.Target{}, short, report{Instance: "two", Age: -time.Hour}), "nor does one in another time zone")
	assert.Error(t, wait(own, fence.Target{}, short, report{Instance: "two", Lag: -time.Second}))

	first, err := writer.End(t.Context())
	require.NoError(t, err)
	c.insert(t, 1)
	second, err := writer.End(t.Context())
	require.NoError(t, err)
	require.NoError(t, wait(own, fence.Target{At: first, Backlog: true}, long, two))
	two.Lag = time.Hour
	assert.NoError(t, wait(own, fence.Target{At: second}, long, two), "one wait serves for a whole backlog")
	c.insert(t, 2)
	third, err := writer.End(t.Context())
	require.NoError(t, err)
	assert.Error(t, wait(own, fence.Target{At: third}, short, two), "and for nothing after it")
}

func TestWhichReplicasOfAnImitatedAuroraCanBeFenced(t *testing.T) {
	c := newCluster(t)
	inspect := func(replica *mysql.Config) binlog.ReplicaStatus {
		c.options.Replicas = []*mysql.Config{replica}
		info, err := binlog.Inspect(t.Context(), c.options)
		require.NoError(t, err)
		return info.Replicas[0]
	}
	reader, writer := c.two.Via(c.options.MySQL), c.one.Via(c.options.MySQL)
	assert.Equal(t, binlog.FenceLag, inspect(reader).Fence)
	assert.Equal(t, binlog.FenceLag, inspect(writer).Fence, "a reader endpoint can lead to the writer for a while")
	assert.Contains(t, []binlog.Fence{binlog.FenceGTID, binlog.FenceCommits, binlog.FenceSnapshot}, inspect(c.named("one", c.one)).Fence, "the writer's own endpoint cannot")

	c.two.Become(testenv.AuroraReader("stranger"))
	assert.Contains(t, inspect(reader).Problem, "has no recent report from it")
	c.one.Become(testenv.Platform{})
	assert.Contains(t, inspect(reader).Problem, "no reader of the source's Aurora cluster")
}

// refuses asserts that every way of reading gives up at the start.
func (s *shop) refuses(t *testing.T, why string) {
	t.Helper()
	reader, err := binlog.NewReader(s.options)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	assert.ErrorContains(t, reader.Run(ctx, &recorder{}), why)
	assert.ErrorContains(t, binlog.Replay(ctx, s.options, cdc.Point{Time: s.now(t)}, cdc.Point{}, &recorder{}), why)
	_, err = binlog.Inspect(ctx, s.options)
	assert.ErrorContains(t, err, why)
}

func TestAnImitatedAuroraThatCannotBeReadIsRefused(t *testing.T) {
	c := newCluster(t)
	c.endpoint.SetTarget(c.two.Addr)
	c.refuses(t, "use the cluster's writer endpoint")

	unlogged := testenv.AuroraWriter("two")
	unlogged.Variables["log_bin"] = "OFF"
	c.two.Become(unlogged)
	c.refuses(t, "set binlog_format to ROW in the Aurora cluster's parameter group")
}

func TestAFailoverOfAnImitatedAurora(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		policy binlog.OnFailover
		others []report
		gaps   int
	}{
		"within the cluster loses nothing":       {binlog.FailoverAuto, []report{{Instance: "one"}}, 0},
		"to another cluster is a gap":            {binlog.FailoverAuto, nil, 1},
		"is a gap wherever on_failover is sweep": {binlog.FailoverSweep, []report{{Instance: "one"}}, 1},
		"is none wherever on_failover is keep":   {binlog.FailoverKeep, nil, 0},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.options.OnFailover = test.policy
			r := c.start(t)
			c.insert(t, 1)
			r.awaitID(t, 1)

			// The old writer keeps its connections, and the endpoint leads to it for a while yet.
			c.one.Become(testenv.AuroraReader("one"))
			c.two.Become(testenv.AuroraWriter("two", test.others...))
			testenv.Eventually(t, "the refusal of the reader", func() bool { return strings.Contains(r.Status().Problem, "innodb_read_only") })
			c.insert(t, 2)
			c.endpoint.SetTarget(c.two.Addr)
			c.catchUp(t, r)
			c.insert(t, 3)
			r.awaitID(t, 3)
			require.Len(t, r.gaps(), test.gaps)
			assert.Equal(t, [][]int{{1, 2, 3}, {1, 3}}[test.gaps], slices.Compact(r.ids()))
			require.NoError(t, r.stop())
			assert.Contains(t, c.store.String(), `"instance":"two"`)
		})
	}
}

func TestAReaderLeavesAnImitatedAuroraWriterForAnotherWithItsID(t *testing.T) {
	c := newCluster(t)
	r := c.start(t)
	c.catchUp(t, r)
	c.two.Become(testenv.AuroraWriter("two"))
	c.endpoint.SetTarget(c.two.Addr)
	moved := c.now(t)
	testenv.Eventually(t, "a gap", func() bool { return len(r.unknowns("from the Aurora instance one to two")) == 1 })
	for _, b := range r.all() {
		if len(b.Changes) > 0 {
			break
		}
		assert.False(t, b.Mark != nil && b.Mark.Time.After(moved), "the old writer's time has passed commits that the new one may have")
	}
}

func TestABinlogInInnoDBIsRefusedByName(t *testing.T) {
	s := sharedShop(t)
	imitation := s.Server.Imitate(t, testenv.Platform{Variables: map[string]string{"binlog_storage_engine": "innodb"}})
	s.options.MySQL = imitation.Via(s.options.MySQL)
	s.refuses(t, "binlog_storage_engine is innodb")
}
