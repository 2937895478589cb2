package integration_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/integration/internal/rig"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

const (
	people = `
		CREATE TABLE people (id INT PRIMARY KEY, nick VARCHAR(9), age INT);
		INSERT INTO people VALUES (1, 'ant', 10), (2, 'bee', 20), (3, 'cod', 30), (4, 'doe', 40), (5, 'eel', 50), (6, 'fox', 60);`

	personByNick = `
- {name: person, table: people, key: "person:{id}", rebuild: always, type: string, value: nick, recheck: 0s}`
	personByAge = `
- {name: person, table: people, key: "person:{id}", rebuild: always, type: string, value: age, recheck: 0s}`
	nicks = `
- {name: nick, table: people, key: "nick:{nick}", recheck: 0s}`
)

func ages() rig.Truth {
	return rig.Truth{Pattern: "person:*", Query: "SELECT CONCAT('person:', id), age FROM people", Complete: true}
}

func TestARestartSweepsOnlyTheRulesWhoseValuesWouldDiffer(t *testing.T) {
	rig.BothWays(t, func(t *testing.T, kafka bool) {
		r := rig.New(t, rig.Options{Schema: people + items, Kafka: kafka, Rules: personByNick + deleting})
		service := r.Start(t)
		r.Settle(t)
		r.Holds(t, "person:1", "ant")
		service.Stop(t)

		r.Plant(t, "item:1", "nick:ant")
		r.Config.Rules = personByAge + nicks + mirroring + `
- {name: item, table: items, key: "item:{id}", recheck: 1s}`
		r.Start(t)
		r.CatchUp(t)
		r.Compare(t, ages(), mirror())
		r.Kept(t, "item:1", "nick:ant")
	})
}

func TestARuleThatWasOutOfTheConfigCatchesUp(t *testing.T) {
	rig.BothWays(t, func(t *testing.T, kafka bool) {
		r := rig.New(t, rig.Options{Schema: people + items, Kafka: kafka, Rules: nicks + deleting})
		service := r.Start(t)
		r.CatchUp(t)
		service.Stop(t)

		r.Config.Rules = deleting
		service = r.Start(t)
		r.Plant(t, "nick:ant")
		r.MySQL.Exec(t, "DELETE FROM people WHERE id = 1")
		r.CatchUp(t)
		service.Stop(t)
		r.Kept(t, "nick:ant")

		r.Config.Rules = nicks + deleting
		r.Start(t)
		r.CatchUp(t)
		r.Gone(t, "nick:ant")
	})
}

func TestWorkersThatDisagreeOnARuleHaveNoWatermark(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{Schema: people, Rules: personByNick, Kafka: true})
	old := launchAll(t, r, []string{"reader", "worker"})[1]
	r.Settle(t)

	r.Config.Rules = personByAge
	r.Start(t, "--role", "worker")
	r.MySQL.Exec(t, "UPDATE people SET age = age + 1, nick = UPPER(nick)")
	testenv.Eventually(t, "the dispute", func() bool { return r.State(t, "person").Disputed })
	assert.Zero(t, r.State(t, "person").Watermark)

	r.MySQL.Exec(t, "UPDATE people SET age = age + 1, nick = LOWER(nick)")
	old.Stop(t)
	r.CatchUp(t)
	r.Compare(t, ages())
}

func TestWorkersAheadOfTheReaderHaveNoWatermarkUntilItFollows(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{Schema: people + items, Rules: deleting + personByAge, Kafka: true})
	old := launchAll(t, r, []string{"reader", "worker"})
	r.Settle(t)
	old[1].Stop(t)

	// The reader does not publish the column that the rule's key is now made of.
	r.Config.Rules = personByAge + `
- {name: item, table: items, key: ["item:{id}", "valued:{v}"], recheck: 0s}`
	r.Start(t, "--role", "worker")
	r.CatchUp(t, "person")
	r.Plant(t, "valued:0")
	changed := r.Now(t)
	r.MySQL.Exec(t, "DELETE FROM items; UPDATE people SET age = 99")
	r.CatchUp(t, "person")
	r.Compare(t, ages())
	assert.True(t, r.State(t, "item").Uncovered)
	assert.False(t, r.State(t, "item").Watermark.After(changed))

	old[0].Stop(t)
	r.Start(t, "--role", "reader")
	r.CatchUp(t)
	r.Gone(t, "valued:0")
}

func TestARuleThatWouldOverwriteAnotherFormatIsRefused(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{Schema: items, Rules: `
- {name: item, table: items, key: "item:{id}", rebuild: cached, type: hash}`})
	r.Plant(t, "item:1")
	isRefused := func() {
		result := r.Run(t, "run")
		assert.Equal(t, 2, result.Code)
		assert.Contains(t, result.Stderr, `rule "item"`)
		r.Kept(t, "item:1")
	}
	isRefused()

	right := r.Config.Rules
	r.Config.Rules = strings.Replace(right, "item:", "itme:", 1)
	r.Start(t).Stop(t)
	r.Config.Rules = right
	isRefused()
}
