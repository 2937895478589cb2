//go:build !byaddress

package evidence_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// isRefused checks that a start ends with a mistake that names its fix.
func isRefused(t *testing.T, r *rig.Rig, fix string, flags ...string) {
	t.Helper()
	p := r.Launch(t, append([]string{"run"}, flags...)...)
	assert.Equal(t, 2, p.Wait(t))
	assert.Contains(t, p.Log(t), fix)
}

func TestDeploymentsOfTwoMySQLServers(t *testing.T) {
	t.Parallel()
	other := testenv.StartMySQL(t, testenv.MySQLOptions{})
	// deploy returns production, and staging with its own MySQL, other values and the same Redis.
	deploy := func(t *testing.T, o rig.Options, sameName bool) (production, staging *rig.Rig) {
		t.Parallel()
		o.Redis, o.Schema = testenv.Redis(t), items
		production = rig.New(t, o)
		other.Exec(t, "CREATE DATABASE "+production.MySQL.Name)
		o.MySQL, o.Schema, o.Topic = other.Open(t, production.MySQL.Name), items+"UPDATE items SET v = 7", production.Topic
		if staging = rig.New(t, o); sameName {
			staging.Name, staging.Config.Top["name"] = production.Name, production.Name
		}
		return production, staging
	}

	t.Run("cannot share a name while both live", func(t *testing.T) {
		production, staging := deploy(t, rig.Options{Rules: deleting + mirroring}, true)
		service := production.Start(t)
		production.Settle(t)
		production.Plant(t, "item:1")
		const fix = "this deployment's own Redis"
		isRefused(t, staging, fix)
		for _, command := range []string{"doctor", "status", "sweep copy", "backfill copy"} {
			result := staging.Run(t, strings.Fields(command)...)
			assert.NotZero(t, result.Code, command)
			assert.Contains(t, result.Stdout+result.Stderr, fix, command)
		}
		production.Kept(t, "item:1")
		production.Holds(t, "copy:1", "0")
		production.NeverSwept(t)

		service.Kill()
		staging.Start(t)
		staging.CatchUp(t)
		staging.Gone(t, "item:1")
		staging.Holds(t, "copy:1", "7")
	})
	t.Run("cannot share a topic", func(t *testing.T) {
		production, staging := deploy(t, rig.Options{Rules: deleting, Kafka: true}, true)
		production.Start(t)
		production.CatchUp(t)
		isRefused(t, staging, "a name of its own", "--role", "reader")
		production.CatchUp(t)
		production.NeverSwept(t)
	})
	t.Run("cannot rebuild the same keys", func(t *testing.T) {
		production, staging := deploy(t, rig.Options{Rules: mirroring}, false)
		service := production.Start(t)
		production.Settle(t)
		isRefused(t, staging, "other keys or another Redis")
		production.Holds(t, "copy:1", "0")

		// One that was taken for dead gives way when it wakes.
		service.Signal(t, syscall.SIGSTOP)
		staging.Start(t)
		staging.Settle(t)
		service.Signal(t, syscall.SIGCONT)
		assert.Equal(t, 2, service.Wait(t))
		staging.Await(t, "copy:1", "7")
	})
	t.Run("cannot delete the keys that the other must always have", func(t *testing.T) {
		production, staging := deploy(t, rig.Options{Rules: mirroring}, false)
		production.Start(t)
		staging.Config.Rules = "\n- {name: copy, table: items, key: 'copy:{id}'}"
		assert.Contains(t, staging.Run(t, "sweep", "copy").Stderr, "other keys or another Redis")
	})
	t.Run("are one that has moved, if the first has lost its MySQL", func(t *testing.T) {
		old, moved := deploy(t, rig.Options{Rules: deleting}, true)
		link := testenv.NewProxy(t, old.MySQL.Server.Addr)
		old.Config.MySQL["url"] = old.MySQLURL(link.Addr)
		left := old.Start(t)
		link.Cut()
		testenv.Eventually(t, "the first to count as dead", func() bool { return !strings.Contains(moved.Run(t, "doctor").Stdout, "running deployment named") })
		moved.Start(t)
		moved.CatchUp(t)
		assert.Equal(t, 2, left.Wait(t))
	})
	t.Run("can delete the same keys", func(t *testing.T) {
		production, staging := deploy(t, rig.Options{Rules: deleting}, false)
		bothWork(t, production, staging)
	})
}

func TestTwoNamesOfOneMySQLRebuildAKeyOnlyInTheSameWay(t *testing.T) {
	t.Parallel()
	first := rig.New(t, rig.Options{Redis: testenv.Redis(t), Schema: items, Rules: mirroring})
	first.Start(t)
	first.Config.Top["name"] = "second"
	assert.Zero(t, first.Run(t, "backfill", "copy").Code)
	first.Config.Rules = strings.Replace(mirroring, "value: v", "value: id", 1)
	assert.Contains(t, first.Run(t, "backfill", "copy").Stderr, "in another way")
}

func bothWork(t *testing.T, rigs ...*rig.Rig) {
	for _, r := range rigs {
		r.Start(t)
	}
	for _, r := range rigs {
		r.Plant(t, "item:1", "item:2")
		r.MySQL.Exec(t, "UPDATE items SET v = v + 1 WHERE id = 1")
		r.CatchUp(t)
		r.Gone(t, "item:1")
		r.Kept(t, "item:2")
		assert.Equal(t, "trusted", status(t, r).Verdict)
	}
}

func TestOneMySQLFeedsTwoRedisServers(t *testing.T) {
	rig.BothWays(t, func(t *testing.T, kafka bool) {
		first := rig.New(t, rig.Options{Schema: items, Rules: deleting, Kafka: kafka})
		second := rig.New(t, rig.Options{MySQL: first.MySQL, Topic: first.Topic, Rules: deleting})
		second.Name, second.Config.Top["name"] = first.Name, first.Name
		if kafka {
			first.Start(t)
			isRefused(t, second, "a name of its own")
			first.CatchUp(t)
			return
		}
		bothWork(t, first, second)
		standby := second.Start(t)
		assert.EqualValues(t, 1, standby.Metric(t, "rebuilder_reader_standby"), "each Redis has one reader")
	})
}
