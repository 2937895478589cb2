package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// The sample of a rule's existing keys ends at this many keys, or SCAN pages.
const (
	existingKeys  = 20
	existingPages = 200
	// existingForms is how many tables with different columns a key is judged by.
	existingForms = 16
	// existingBytes is how much of a string is looked at.
	existingBytes = 64 << 10
)

// errEnough ends a scan early.
var errEnough = errors.New("enough")

// CheckFormats samples the keys of the rules that rebuild by SQL, unless their status shows that they have rebuilt those keys before.
// If some hold another type or format, whose readers a rebuild would break, the error is [plan.Problems].
func CheckFormats(ctx context.Context, rules []*Verifier, statuses []state.Status) error {
	var problems plan.Problems
	for i, v := range rules {
		rule := v.bound()
		s := statuses[i]
		if err := rule.NeedServers(); err != nil && rule.Compares() && !rule.HasTemplates() && !s.Rebuilds {
			problems = append(problems, rule.Problem("source", "it is new, so its keys must be checked before it rebuilds them, but %v", err))
		}
		if !rule.Compares() || !rule.HasTemplates() || rule.Broken != "" || len(rule.Mistakes) > 0 || s.Registered && s.Rebuilds && (s.Pattern == "" || s.Pattern == v.Stored.Pattern) {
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
	if err = ignore(err, errEnough); outage.IsTrouble(err) { // The other masters make a sample.
		err = nil
	}
	if err != nil || len(keys) == 0 {
		return "", err
	}
	// While tables differ, a key may have the format of any.
	var found string
	keys = keys[:min(len(keys), existingKeys)]
	for i, shard := range formsOf(rule) {
		columns, err := v.payloadOf(ctx, shard)
		if err != nil && i == 0 {
			return "", err
		} else if err != nil {
			continue
		}
		if keys, found, err = v.foreignTo(ctx, rule, columns, keys); err != nil || len(keys) == 0 {
			return "", err
		}
	}
	return found, nil
}

// foreignTo returns the keys whose values a table with some columns would not give, and describes the first.
func (v *Verifier) foreignTo(ctx context.Context, rule *plan.Rule, columns []schema.Column, keys []string) (foreign []string, first string, err error) {
	for _, key := range keys {
		found, err := v.checkFormat(ctx, rule, columns, key)
		if err != nil {
			return nil, "", err
		}
		if found != "" {
			foreign, first = append(foreign, key), cmp.Or(first, found)
		}
	}
	return foreign, first, nil
}

// formsOf returns the rule's first table, and then one for each other list of columns.
func formsOf(rule *plan.Rule) []*plan.Shard {
	forms := []*plan.Shard{rule.First()}
	for _, s := range rule.Shards {
		isAlike := func(form *plan.Shard) bool { return reflect.DeepEqual(form.Definition.Columns, s.Definition.Columns) }
		if len(forms) < existingForms && s.Fits() && !slices.ContainsFunc(forms, isAlike) {
			forms = append(forms, s)
		}
	}
	return forms
}

func (v *Verifier) payloadOf(ctx context.Context, shard *plan.Shard) ([]schema.Column, error) {
	columns, err := v.DB.Describe(ctx, shard, shard.PayloadQuery())
	for i := range columns {
		if shard.HoldsJSON(columns[i].Name) {
			columns[i].Type = schema.JSON
		}
	}
	return columns, err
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
		return v.checkMember(ctx, rule, columns, key)
	case rule.Type == plan.Hash:
		pairs, _, err := v.Redis.HScan(ctx, key, 0, "", 100).Result()
		return foreignHash(pairs, columns), err
	}
	text, err := v.Redis.GetRange(ctx, key, 0, existingBytes-1).Result()
	if err != nil || text == "" {
		return "", ignore(err, redis.Nil)
	}
	own, err := v.ownValue(ctx, rule, key)
	return foreignString(rule.Type, columns, text, own, len(text) < existingBytes), err
}

// checkMember judges one member of a group or, in a hash, its value.
func (v *Verifier) checkMember(ctx context.Context, rule *plan.Rule, columns []schema.Column, key string) (string, error) {
	var texts []string
	var err error
	switch rule.Type {
	case plan.Hash:
		texts, _, err = v.Redis.HScan(ctx, key, 0, "", 1).Result()
		columns = columns[1:]
	case plan.Set:
		texts, _, err = v.Redis.SScan(ctx, key, 0, "", 1).Result()
	case plan.ZSet:
		texts, err = v.Redis.ZRange(ctx, key, 0, 0).Result()
	default:
		texts, err = v.Redis.LRange(ctx, key, 0, 0).Result()
	}
	if err != nil || len(texts) == 0 {
		return "", err
	}
	own, err := v.ownValue(ctx, rule, key)
	return foreignString(plan.String, columns, texts[len(texts)-1], own, true), err
}

// ownValue returns the last item of the first row that the rule would store for a key, or "" if there is none or it cannot be told.
func (v *Verifier) ownValue(ctx context.Context, rule *plan.Rule, name string) (own string, err error) {
	if key := rule.Templates[0].Parse(name); !key.IsOpaque() {
		_, err = v.load(ctx, rule, []plan.Key{key}, nil, func(_ int, items []string) error {
			if own == "" && len(items) > 0 {
				own = items[len(items)-1]
			}
			return nil
		})
	}
	if write.BlamesRows(err) || rule.Sharded && errors.As(err, new(write.QueryError)) { // One server must not keep the others from starting.
		return "", nil
	}
	return own, err
}
