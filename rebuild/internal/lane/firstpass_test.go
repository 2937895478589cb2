package lane

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

func TestTheStreamGoesOneBatchAheadOfABacklogThatIsDeleted(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		rebuilds bool
		keys     int
		lag      time.Duration
		// takes has the time of each batch's pass, and returns when its Apply does.
		takes, returns []time.Duration
	}{
		"a backlog":         {false, steadyKeys, time.Hour, []time.Duration{10 * ms, 30 * ms, 10 * ms}, []time.Duration{0, 10 * ms, 30 * ms}},
		"one that is stuck": {false, steadyKeys, time.Hour, []time.Duration{time.Minute, ms, ms}, []time.Duration{0, patience, patience}},
		"fresh changes":     {false, steadyKeys, 0, []time.Duration{10 * ms, 10 * ms}, []time.Duration{10 * ms, 20 * ms}},
		"few keys":          {false, 10, time.Hour, []time.Duration{10 * ms, 10 * ms}, []time.Duration{10 * ms, 20 * ms}},
		"a rebuild":         {true, steadyKeys, time.Hour, []time.Duration{10 * ms, 10 * ms}, []time.Duration{10 * ms, 20 * ms}},
	} {
		var returns []time.Duration
		events := follow(t, []time.Duration{0}, func(f *fixture) {
			if !c.rebuilds {
				f.plan.Rules[0].Rebuild = plan.Never
			}
			f.write = func(work *plan.Work, _ write.Pass) error {
				time.Sleep(c.takes[work.Keys[0].Name[1]-'1'])
				return nil
			}
			for n := range c.takes {
				batch := cdc.Batch{Ack: func() {}}
				for i := range c.keys {
					batch.Changes = append(batch.Changes, cdc.Change{
						Op: cdc.OpDelete, Table: cdc.Table{Database: "shop", Name: "a"}, Columns: []string{"id"},
						Before: []cdc.Value{{Kind: cdc.Number, Data: fmt.Sprint(n+1, "0", i)}}, Origin: cdc.Origin{Time: time.Now().Add(-c.lag)},
					})
				}
				assert.NoError(t, f.Apply(context.Background(), batch))
				returns = append(returns, time.Since(f.began))
			}
			assert.NoError(t, f.Apply(context.Background(), cdc.Batch{Ack: func() {}, Mark: &cdc.Mark{Time: time.Now()}}))
		})
		assert.Equal(t, c.returns, returns, name)
		assert.Equal(t, len(c.takes), slices.IndexFunc(events, func(e string) bool { return strings.Contains(e, " mark ") }), "%s: the mark follows every pass", name)
	}
}
