// Package audit reviews a Redis for keys and commands that will cause trouble.
// It writes nothing, and reads no value.
package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/keypattern"
	"github.com/rebuilder/rebuilder/internal/keyspace"
)

// batchSize is how many keys one pipeline asks about: about a millisecond of work.
const batchSize = 250

// Options says how to audit.
type Options struct {
	// BigString and BigCollection are the bytes and members beyond which a key
	// is a bigkey. They default to 10 KiB and 5,000.
	BigString, BigCollection int64
	// Rate is the most keys to look at in a second. Zero lifts the limit.
	Rate int
	// Owner, if set, names the rule that owns a key.
	Owner func(key string) (rule string, ok bool)
	// Persistent names the rules whose keys are meant to have no TTL.
	Persistent []string
	// Progress, if set, is told how many keys have been looked at, of about how many.
	Progress func(done, total int64)
}

type auditor struct {
	Options
	start    time.Time
	refusals refusals
	slow     slowLog
	// Each key is counted in one group: by its pattern, or by name if it is a rule's or rebuilder's own.
	patterns    *keypattern.Groups[group]
	named       map[Subject]*group
	histogram   histogram
	done, total int64
}

// Run audits every master of a Redis.
func Run(ctx context.Context, rdb redis.UniversalClient, o Options) (*Report, error) {
	o.BigString, o.BigCollection = cmp.Or(o.BigString, 10<<10), cmp.Or(o.BigCollection, 5000)
	a := auditor{Options: o, start: time.Now(), slow: slowLog{}, patterns: keypattern.New((*group).merge), named: map[Subject]*group{}}
	masters, err := keyspace.Masters(ctx, rdb)
	if err != nil {
		return nil, fmt.Errorf("find the masters of Redis: %w", err)
	}
	for _, master := range masters {
		// First, since the audit's own commands could push entries out of the log.
		if err := a.slow.read(ctx, master, &a.refusals); err != nil {
			return nil, fmt.Errorf("read the slow log of Redis: %w", err)
		}
		a.total += master.DBSize(ctx).Val() // only for progress
	}
	for _, master := range masters {
		if err := a.walk(ctx, master); err != nil {
			return nil, fmt.Errorf("scan Redis: %w", err)
		}
	}
	return a.report(len(masters)), nil
}

func (a *auditor) walk(ctx context.Context, master redis.UniversalClient) error {
	return keyspace.ScanPaced(ctx, master, a.Rate, batchSize, func(names []string) error {
		keys, err := a.probe(ctx, master, names)
		if err != nil {
			return err
		}
		for _, k := range keys {
			a.add(k)
		}
		if a.done += int64(len(names)); a.Progress != nil {
			a.Progress(a.done, max(a.done, a.total))
		}
		return nil
	})
}

func (a *auditor) report(masters int) *Report {
	groups := a.groups()
	r := &Report{Masters: masters, Groups: []Group{}, Expiry: a.histogram.bins(), Skipped: a.refusals.skipped()}
	for _, g := range groups {
		r.Keys += g.Keys
		r.Bytes += g.Bytes
		r.Groups = append(r.Groups, g.Group)
	}
	r.Findings = findings(groups, a.slow, a.Options)
	r.OK = !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Severity == Problem })
	return r
}
