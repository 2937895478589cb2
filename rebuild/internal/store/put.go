package store

import (
	"context"
	_ "embed"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// A call takes no more keys once it has this many items or bytes.
const (
	itemsPerScript = 2000
	bytesPerScript = 256 << 10
)

var (
	//go:embed put.lua
	putSource string
	putScript = redis.NewScript(putSource)
	//go:embed set.lua
	setSource string
	setScript = redis.NewScript(setSource)
)

// Put implements [write.Cache].
func (s *Rule) Put(ctx context.Context, token string, values []write.Value) ([]write.Outcome, error) {
	script, head, add := putScript, []any{token, s.kind, s.inPlace, s.options.Members, s.drainAbove, s.commands.add, s.commands.remove}, appendCollection
	if s.kind == plan.String {
		script, head, add = setScript, []any{token, s.options.StringBytes}, appendString
	}
	outcomes, _, err := s.run(ctx, script, putCalls(head, add, values, s.perScript(ctx)), 2)
	for i, outcome := range outcomes {
		if outcome != big {
			continue
		}
		// The old value is big, and a swap is what sets it aside.
		var swapErr error
		if outcomes[i], swapErr = s.Stage(token, values[i].Key).Finish(ctx, values[i]); swapErr != nil {
			err = swapErr
		}
	}
	return outcomes, err
}

// putCalls divides values among calls, whose arguments are head and then what add gives for each.
func putCalls(head []any, add func([]any, *write.Value) []any, values []write.Value, perScript int) []keyspace.Call {
	var calls []keyspace.Call
	keys := make([]string, 0, perScript)
	for len(values) > 0 {
		args := append(make([]any, 0, len(head)+2*min(len(values), perScript)), head...)
		keys = keys[:0]
		for bytes := 0; len(values) > 0 && len(keys) < perScript && len(args) < itemsPerScript && bytes < bytesPerScript; values = values[1:] {
			v := &values[0]
			keys, args = append(keys, v.Key), add(args, v)
			for _, item := range v.Items {
				bytes += len(item)
			}
		}
		calls = append(calls, keyspace.Call{Keys: withLocks(keys), Args: args})
	}
	return calls
}

func appendString(args []any, v *write.Value) []any {
	if len(v.Items) == 0 {
		return append(args, -1, "")
	}
	return append(args, v.TTL.Milliseconds(), &v.Items[0])
}

func appendCollection(args []any, v *write.Value) []any {
	return appendItems(append(args, v.TTL.Milliseconds(), len(v.Items)), v.Items)
}

func appendItems(args []any, items []string) []any {
	for i := range items {
		args = append(args, &items[i]) // A pointer goes into an interface without an allocation.
	}
	return args
}
