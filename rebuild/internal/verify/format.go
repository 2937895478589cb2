package verify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// The sample of a rule's existing keys ends at this many keys, or SCAN pages.
const (
	existingKeys  = 20
	existingPages = 200
	// existingBytes is how much of a string is looked at.
	existingBytes = 64 << 10
)

// errEnough ends a scan early.
var errEnough = errors.New("enough")

// CheckFormats samples the keys of the rules that rebuild, unless their status shows that they have done so before.
// If some hold another type or format, whose readers a rebuild would break, the error is [plan.Problems].
func CheckFormats(ctx context.Context, rules []*Verifier, statuses []state.Status) error {
	var problems plan.Problems
	for i, v := range rules {
		rule := v.bound()
		if !rule.Loads() || statuses[i].Registered && statuses[i].Rebuilds {
			continue
		}
		found, err := v.foreignFormat(ctx, rule)
		if err != nil {
			return err
		}
		if found != "" {
			problems = append(problems, rule.Problem("rebuild", "keys that match %q are in Redis already, and %s; rebuilding them would break their readers; "+
				"make the rule write that format, give it keys of its own, or remove rebuild so that it only deletes "+
				"(if nothing reads that format any more, sweep the rule without rebuild, and then put it back)", rule.Keys[0], found))
		}
	}
	if len(problems) > 0 {
		return problems
	}
	return nil
}

// foreignFormat describes the first sampled value that the rule would not write, or returns "".
func (v *Verifier) foreignFormat(ctx context.Context, rule *plan.Rule) (string, error) {
	var keys []string
	pages := 0
	err := keyspace.Scan(ctx, v.Redis, rule.Templates[0].Pattern(), func(page []string) error {
		keys = append(keys, slices.DeleteFunc(page, func(key string) bool { return !rule.Owns(key) })...)
		if pages++; len(keys) >= existingKeys || pages >= existingPages {
			return errEnough
		}
		return nil
	})
	if err != nil && !errors.Is(err, errEnough) || len(keys) == 0 {
		return "", ignore(err, errEnough)
	}
	columns, err := v.DB.Describe(ctx, rule.PayloadQuery())
	if err != nil {
		return "", err
	}
	for _, key := range keys[:min(len(keys), existingKeys)] {
		if found, err := v.checkFormat(ctx, rule, columns, key); found != "" || err != nil {
			return found, err
		}
	}
	return "", nil
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

func (v *Verifier) checkFormat(ctx context.Context, rule *plan.Rule, columns []schema.Column, key string) (string, error) {
	kind, err := v.Redis.Type(ctx, key).Result()
	switch want := rule.RedisType(); {
	case err != nil || kind == "none":
		return "", err
	case kind != want:
		return fmt.Sprintf("one is a %s where the rule writes a %s", kind, want), nil
	case rule.IsGroup():
		return "", nil
	case rule.Type == plan.Hash:
		pairs, _, err := v.Redis.HScan(ctx, key, 0, "", 100).Result()
		var fields []string
		for i := 0; i < len(pairs); i += 2 {
			fields = append(fields, pairs[i])
		}
		return foreignField(fields, columns), err
	}
	text, err := v.Redis.GetRange(ctx, key, 0, existingBytes-1).Result()
	if err != nil || text == "" {
		return "", ignore(err, redis.Nil)
	}
	return foreignString(rule, columns, text, len(text) < existingBytes), nil
}

func foreignString(rule *plan.Rule, columns []schema.Column, text string, whole bool) string {
	const notJSON = "one holds something other than a JSON object"
	var object map[string]json.RawMessage
	switch {
	case rule.Type == plan.String && whole && columns[0].Type.Kind() != cdc.Binary && !utf8.ValidString(text):
		return "one holds binary data where the rule writes text"
	case rule.Type == plan.String:
		return ""
	case !strings.HasPrefix(strings.TrimSpace(text), "{"):
		return notJSON
	case !whole:
		return ""
	case json.Unmarshal([]byte(text), &object) != nil:
		return notJSON
	}
	return foreignField(slices.Sorted(maps.Keys(object)), columns)
}

func foreignField(fields []string, columns []schema.Column) string {
	for _, field := range fields {
		if !slices.Contains(plan.ColumnNames(columns), field) {
			return fmt.Sprintf("one has the field %.40q, which the rule does not write", field)
		}
	}
	return ""
}
