package rebuild

import (
	"context"

	"github.com/rebuilder/rebuilder/internal/state"
	"github.com/rebuilder/rebuilder/rebuild/internal/telemetry"
	"github.com/rebuilder/rebuilder/rebuild/internal/verify"
)

// Fault is a way in which a key can be wrong.
type Fault string

// The faults.
const (
	// Differs is a value other than the one that MySQL gives.
	Differs Fault = "differs"
	// NoRow is a value for which MySQL gives none.
	NoRow Fault = "no_row"
	// Missing is an absent key of an Always rule.
	Missing Fault = "missing"
	// Denied is the key of a row that the bloom filter calls absent.
	Denied Fault = "denied"
	// Duplicate is the key of one row, for which two tables each have one. No repair mends that.
	Duplicate Fault = "duplicate"
)

// VerifyOptions says how to verify a rule.
type VerifyOptions struct {
	// Sample, if positive, limits the check to that many random keys of Redis, and that many rows of the table.
	Sample int
	// Repair makes the wrong keys dirty.
	Repair bool
	// Found is told of each wrong key, and Progress of how far the check has come. Either may be nil.
	Found    func(Finding)
	Progress func(Progress)
}

// Finding is a wrong key.
type Finding struct {
	Rule string `json:"rule"`
	// Key is its text, before the rule's KeyEncoding.
	Key   string `json:"key"`
	Fault Fault  `json:"fault"`
}

// Verdict says what the verification of a rule found.
type Verdict struct {
	Rule string `json:"rule"`
	// Keys counts the keys looked at in Redis. Of them, NotComparable hold a value that the application makes, or do not say which rows they are for.
	Keys          int64 `json:"keys"`
	NotComparable int64 `json:"not_comparable"`
	// Rows counts the keys of the table that were looked for in Redis or in the filter.
	Rows     int64 `json:"rows"`
	Wrong    int64 `json:"wrong"`
	Repaired int64 `json:"repaired"`
	// FilterUnknown counts the keys of the table for which the filter answered unknown.
	FilterUnknown int64 `json:"filter_unknown"`
	// Live says that a service was following the rule. Without one, a key that changed since it stopped is wrong.
	Live bool `json:"live"`
}

// Verify compares a rule's keys with MySQL, both ways. Changes that are on their way cause no finding.
func (w *Worker) Verify(ctx context.Context, rule string, o VerifyOptions) (Verdict, error) {
	verdict := verify.Verdict{Rule: rule}
	chosen, err := w.choose(rule)
	if err != nil {
		return Verdict(verdict), err
	}
	v, options := w.verifiers[chosen[0].Index], verify.Options{Sample: o.Sample, Repair: o.Repair}
	if o.Found != nil {
		options.Found = func(key string, fault verify.Fault) { o.Found(Finding{rule, key, Fault(fault)}) }
	}
	if !o.Repair {
		chosen = nil // No rule's keys are written.
	}
	_, err = w.command(ctx, chosen, o.Repair, o.Progress, func(p *telemetry.Progress) (err error) {
		options.Progress = p
		verdict, err = v.Verify(ctx, options)
		return err
	})
	return Verdict(verdict), err
}

// CheckExisting samples the keys of the rules that rebuild. If some hold another type or
// format, whose readers a rebuild would break, the error is [Problems]. It writes nothing.
func (w *Worker) CheckExisting(ctx context.Context) error {
	return exported(verify.CheckFormats(ctx, w.verifiers, make([]state.Status, len(w.verifiers))))
}
