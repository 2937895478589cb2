package verify

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rebuilder/rebuilder/rebuild/internal/loader"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

// LoaderCall is how one call of a rule's loader went. Package rebuild documents the fields.
type LoaderCall struct {
	URL, Key, Failure string
	MadeUp, Found     bool
	Bytes             int
	Took              time.Duration
}

// TryLoader calls the rule's loader for the key of one of its table's first rows, or else for a made-up one.
func (v *Verifier) TryLoader(ctx context.Context) (LoaderCall, error) {
	rule := v.bound()
	if rule.Loader == nil || !rule.Fits() {
		return LoaderCall{}, fmt.Errorf("rule %q has no loader, or does not fit its tables", rule.Name)
	}
	scan, key, madeUp := plan.TableScan{Rule: rule, Rows: plan.RowsPerQuery}, rule.SampleKey(), true
	if rule.Where != "" {
		scan.Where = []string{rule.Where}
	}
	err := v.DB.ScanKeys(ctx, scan, func(keys []plan.Key) error {
		if len(keys) > 0 {
			key, madeUp = keys[0], false
		}
		return errEnough
	})
	if err := ignore(err, errEnough); err != nil {
		return LoaderCall{}, err
	}
	call, _ := v.call(ctx, rule, key)
	call.MadeUp = madeUp
	return *call, ctx.Err()
}

// call asks the rule's loader for one key. The items are those that a rebuild would store.
func (v *Verifier) call(ctx context.Context, rule *plan.Rule, k plan.Key) (c *LoaderCall, items []string) {
	var size write.Size
	began := time.Now()
	err := v.Endpoint.Call(ctx, rule, []plan.Key{k}, func(_ int, loaded []string) error {
		size.Add(rule, v.Writer.Limits, loaded)
		items = loaded
		return nil
	})
	c = &LoaderCall{URL: v.Endpoint.Name, Key: rule.Text(k.Name), Found: len(items) > 0, Bytes: size.Bytes, Took: time.Since(began)}
	if failure, ok := errors.AsType[write.EndpointError](err); ok {
		err = failure.Err
	}
	switch {
	case errors.Is(err, write.ErrTooMuch):
		c.Failure = fmt.Sprintf("it refuses the request as too large, or its reply is over %d MiB", loader.MaxReply>>20)
	case err != nil:
		c.Failure = err.Error()
	case size.Uncacheable == write.NoEntry:
		c.Failure = "its reply has neither base64 nor null for the key"
	case size.Uncacheable == write.TooBig:
		c.Failure = fmt.Sprintf("its value is past bigkeys.max_bytes, which is %d", v.Writer.Limits.MaxBytes)
	default:
		return c, items
	}
	return c, nil
}
