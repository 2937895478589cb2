//go:build long && !byaddress

package chaos_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc/binlog"
	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestAReaderThatAloneLosesRedisMakesWayForTheStandby(t *testing.T) {
	t.Parallel()
	s := newStand(t, singleRedis(t), rig.Options{})
	link := testenv.NewProxy(t, s.nodes[0].Addr)
	s.Config.Redis["url"] = redisURL(link.Addr)
	first := s.start(t)
	s.Config.Redis["url"] = redisURL(s.nodes[0].Addr)
	s.Start(t).AwaitMetric(t, 1, "rebuilder_reader_standby")

	link.Stall()
	s.write(t)
	s.checkEqual(t)
	first.AwaitLog(t, "WARN", "giving up the reader's lock")

	s.change(t)
	link.Restore()
	first.AwaitMetric(t, 1, "rebuilder_reader_standby")
	s.checkEqual(t)
	s.checkNotSwept(t)
}

func TestAReaderThatAloneCannotReachKafkaMakesWayForTheStandby(t *testing.T) {
	t.Parallel()
	s := newStand(t, singleRedis(t), rig.Options{Kafka: true})
	s.start(t).Stop(t)
	brokers, link := s.Config.Kafka["brokers"], testenv.NewProxy(t, s.Topic.Brokers[0])
	link.Cut()
	s.Config.Kafka["brokers"] = link.Addr
	first := s.Launch(t, "run", "--role", "reader")
	first.AwaitLog(t, "waiting for Kafka")
	testenv.Eventually(t, "it to take the lock", func() bool {
		info, err := binlog.Inspect(t.Context(), binlog.Options{Name: s.Name, MySQL: s.MySQL.Config})
		require.NoError(t, err)
		return info.Reading
	})
	s.Config.Kafka["brokers"] = brokers
	s.Start(t)

	s.write(t)
	s.checkEqual(t)
	first.AwaitLog(t, "WARN", "giving up the reader's lock")

	link.Restore()
	first.AwaitMetric(t, 1, "rebuilder_reader_standby")
	s.checkNotSwept(t)
}
