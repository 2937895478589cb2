package sim

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/lease"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// root is the project's folder.
const root = "../../.."

func readFile(name string) string {
	text, err := os.ReadFile(name)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// clientScripts are those of the Go client.
var clientScripts = sync.OnceValue(func() map[string]string {
	scripts := map[string]string{}
	for _, name := range []string{"acquire", "store", "notfound"} {
		scripts[name] = readFile(root + "/cache/" + name + ".lua")
	}
	return scripts
})

func keyOf(rule *plan.Rule, id int) string {
	key, _ := rule.Templates[0].Render([]cdc.Value{number(id)})
	return strings.Replace(key, "*", "a", 1)
}

// read has an application read a key, and fill it on a miss. It gives up at the first failure.
func (w *world) read() {
	rule, id := w.plan.Rules[w.IntN(len(w.plan.Rules))], 1+w.IntN(rows)
	if rule.IsGroup() {
		return
	}
	w.reads++
	app := &process{name: fmt.Sprint("app ", w.reads), reliable: isPlain(rule)}
	w.running.Go(func() {
		ctx, key, rdb, db := w.ctx, keyOf(rule, id), connection{w, app}, database{w: w, from: app}
		do := func(args ...any) *redis.Cmd {
			cmd := redis.NewCmd(ctx, args...)
			_ = rdb.send(ctx, []redis.Cmder{cmd})
			return cmd
		}
		if !errors.Is(do("get", key).Err(), redis.Nil) {
			return
		}
		token, leased := string(lease.Application)+app.name, !isPlain(rule)
		if leased && do("eval", clientScripts()["acquire"], 1, lease.Lock(key), token, 30_000).Val() != token {
			return
		}
		found, err := db.query(ctx, "SELECT for "+key)
		switch at := slices.IndexFunc(found, func(r row) bool { return r.id == id }); {
		case err != nil || at < 0 && !leased:
		case at < 0:
			do("eval", clientScripts()["notfound"], 2, lease.Lock(key), key, token, 60_000)
		case leased:
			do("eval", clientScripts()["store"], 2, lease.Lock(key), key, token, found[at].version, 0)
		default:
			// The recheck repairs only a SET that comes sooner than it does.
			if outage.Sleep(ctx, recheck/2) == nil {
				do("set", key, found[at].version)
			}
		}
	})
}
