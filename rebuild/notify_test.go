package rebuild

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/internal/testenv"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

const channel = "evictions"

// subscribe returns a function that returns the messages so far.
func (b *fixture) subscribe() (heard func() []string) {
	subscription := b.rdb.Subscribe(b.Context(), channel)
	b.Cleanup(func() { _ = subscription.Close() })
	_, err := subscription.Receive(b.Context())
	b.ok(err)
	return func() (messages []string) {
		b.ok(b.rdb.Publish(b.Context(), channel, "end").Err())
		for {
			m, err := subscription.ReceiveMessage(b.Context())
			if b.ok(err); m.Payload == "end" {
				return messages
			}
			messages = append(messages, m.Payload)
		}
	}
}

// published returns the commands that have changed or announced item:1, in order.
func (b *fixture) published() (commands []string) {
	entries, err := b.rdb.SlowLogGet(b.Context(), -1).Result()
	b.ok(err)
	for _, e := range entries {
		if name := strings.ToLower(e.Args[0]); name == "publish" && e.Args[2] != "end" || name == "set" && e.Args[1] == "item:1" {
			commands = append([]string{name}, commands...)
		}
	}
	return commands
}

func TestNotifyTellsOfKeysAfterTheyAreWrittenAndAgainAtTheRecheck(t *testing.T) {
	rule := nameRule(Cached)
	rule.Notify, rule.Recheck = channel, time.Millisecond
	b := newFixture(t, itemsTable, rule)
	b.rdb = testenv.StartStockRedis(t, "--slowlog-log-slower-than", "0", "--slowlog-max-len", "100000").Client
	w, heard := b.running(Options{}), b.subscribe()
	b.plant("item:1")
	<-b.apply(w, b.updated("items", "id=1"), b.updated("items", "id=2"))
	const message = `{"rule":"item","keys":["item:1","item:2"]}`
	assert.Equal(t, []string{message, message}, heard())
	assert.Equal(t, []string{"set", "set", "publish", "set", "publish"}, b.published())

	_, err := w.Sweep(b.Context(), "item", nil)
	b.ok(err)
	assert.Equal(t, []string{`{"rule":"item","all":true}`}, heard())
	_, err = w.Backfill(b.Context(), "item", BackfillOptions{})
	b.ok(err)
	assert.Equal(t, []string{message}, heard())
}

func TestJavaKeysWithAStarAreFoundAndToldByTheirText(t *testing.T) {
	t.Parallel()
	for want, bytes := range map[state.Indexing]int{state.IndexReady: 0, state.IndexOff: -1} {
		t.Run(string(want), func(t *testing.T) {
			rule := starRule("list", "list:{name}:*", "q:*:{shelf}:*", "one:{id}")
			rule.KeyEncoding, rule.Notify = JavaKeys, channel
			b := newStarFixture(t, itemsTable, rule)
			java := JavaKeys.Name
			// The second has too many patterns to be listed under each, and the third has the long header.
			gone := []string{java("list:🙂*:1"), java("q:" + strings.Join(numbered("%d", 40), ":")), java("list:🙂*:" + strings.Repeat("x", 70_000)), java("one:1")}
			kept := []string{"list:🙂*:1", java("list:🙂x:1"), java("q:a:8:b"), "one:1"}
			b.plant(append(gone[:1:1], kept...)...)
			w, heard := b.running(Options{IndexBytes: bytes}), b.subscribe()
			b.awaitIndex(w, 0, want)
			b.plant(gone[1:]...)
			b.rebuilt(w, b.updated("items", "id=1 shelf=7 name=🙂*"))
			assert.Equal(t, kept, b.present(append(gone, kept...)...))

			var told struct{ Keys, Patterns []string }
			for _, message := range heard() {
				b.ok(json.Unmarshal([]byte(message), &told))
			}
			assert.Equal(t, []string{"one:1"}, told.Keys)
			assert.ElementsMatch(t, []string{`list:🙂\*:*`, "q:*:7:*"}, told.Patterns)
		})
	}
}

func TestAWalkFindsJavaKeysWhosePatternsPartWithinACharacter(t *testing.T) {
	rule := starRule("tag", "tag:{name}:*")
	rule.KeyEncoding = JavaKeys
	b := newStarFixture(t, itemsTable, rule)
	w := b.running(Options{IndexBytes: -1})
	keys := []string{JavaKeys.Name("tag:🙂:1"), JavaKeys.Name("tag:🙁:1")}
	b.plant(keys...)
	b.rebuilt(w, b.updated("items", "name=🙂"), b.updated("items", "name=🙁"))
	assert.Empty(t, b.present(keys...))
}

func TestManyKeysAreToldInSeveralMessages(t *testing.T) {
	rule := nameRule(Cached)
	rule.Notify = channel
	b := newStarFixture(t, "CREATE TABLE items (id INT PRIMARY KEY, name TEXT)", rule)
	w, heard := b.running(Options{}), b.subscribe()
	b.rebuilt(w, plan.Map(numbered("id=%d", 2001), func(row string) cdc.Change { return b.updated("items", row) })...)
	messages := heard()
	assert.Len(t, messages, 3)
	assert.Equal(t, 2001, strings.Count(strings.Join(messages, ""), `"item:`))
}

func TestAUserThatMayNotPublishGoesOnAndIsWarned(t *testing.T) {
	rule := nameRule(Never)
	rule.Notify, rule.Type, rule.Value = channel, "", ""
	b := newStarFixture(t, itemsTable, rule)
	b.ok(b.rdb.Do(b.Context(), "ACL", "SETUSER", "mute", "on", ">pw", "~*", "+@all", "resetchannels").Err())
	mute := redis.NewClient(&redis.Options{Addr: b.rdb.Options().Addr, Username: "mute", Password: "pw"})
	t.Cleanup(func() { _ = mute.Close() })
	w := b.running(Options{Redis: mute})
	b.plant("item:1")
	<-b.apply(w, b.updated("items", "id=1"))
	<-b.apply(w, b.updated("items", "id=2"))
	assert.Empty(t, b.present("item:1"))
	assert.False(t, b.status(w, 0).Jobs[state.Catchup].Pending())
	assert.Equal(t, 2.0, counted(w, 0, metrics(w).Notified, "refused"))
	b.loggedOnce("does not let this user publish")
}
