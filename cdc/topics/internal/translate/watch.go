package translate

import (
	"context"
	"fmt"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// Tend is called about twice a second. It takes up a changed watch, and reports tables that have changed with no message to say so.
func (t *Translator) Tend(ctx context.Context, run *Run) error {
	if former := t.watch; t.options.Rewatch != nil {
		if err := t.rewatch(ctx, nil); err != nil {
			return err
		}
		if !former.Covers(t.watch) && t.options.Widened != nil {
			now, err := schema.Now(ctx, t.server.DB)
			if err != nil {
				return err
			}
			t.options.Widened(former, now)
		}
	}
	missing, err := t.learn(ctx)
	if err != nil {
		return err
	}
	changes, err := t.catalog.review(ctx)
	if changes = append(changes, missing...); err != nil || len(changes) == 0 {
		return err
	}
	now, err := schema.Now(ctx, t.server.DB)
	if err != nil {
		return err
	}
	altered := make([]cdc.Table, len(changes))
	for i, c := range changes {
		c.Origin, altered[i] = cdc.Origin{Server: t.server.ID, Time: now}, c.Table
		run.Changes = append(run.Changes, c)
	}
	run.Target.AddUnread()
	run.Target.Received = time.Now()
	return t.rewatch(ctx, altered)
}

// learning is how long one call of Tend may spend on definitions that no message has needed.
const learning = 100 * time.Millisecond

// learn reads those of the tables that match a pattern, so that reviews cover them. It reports any that has gone since it was listed.
func (t *Translator) learn(ctx context.Context) (missing []cdc.Change, _ error) {
	if version := t.list.Version(); len(t.unlearnt) == 0 && version != t.listed {
		t.unlearnt, t.listed = t.list.Tables(func(name cdc.Table) bool { return t.catalog.tables[name] == nil }), version
	}
	for began := time.Now(); len(t.unlearnt) > 0 && time.Since(began) < learning; t.unlearnt = t.unlearnt[1:] {
		name := t.unlearnt[0]
		if t.catalog.tables[name] != nil {
			continue
		}
		def, err := t.catalog.load(ctx, name)
		if err != nil {
			return nil, err
		}
		if def.columns == nil {
			missing = append(missing, cdc.Change{Op: cdc.OpSchema, Table: name, Reason: "the table is gone, and no message has said so"})
		}
	}
	return missing, nil
}

func (t *Translator) rewatch(ctx context.Context, changed []cdc.Table) (err error) {
	var watch cdc.Watch
	if t.options.Rewatch != nil {
		watch, err = t.options.Rewatch(ctx, changed)
	} else {
		watch, err = t.options.Watch(ctx)
	}
	if err != nil {
		return fmt.Errorf("finding the tables to watch: %w", err)
	}
	if watch.Covers(t.watch) && t.watch.Covers(watch) {
		return t.classifier.List(ctx, neverReached)
	}
	return t.setWatch(ctx, watch)
}

func (t *Translator) setWatch(ctx context.Context, watch cdc.Watch) error {
	otherPatterns, err := t.list.Set(watch)
	if err != nil {
		return err
	}
	t.watch = watch
	t.classifier.WatchChanged(otherPatterns)
	for name := range watch {
		if !name.IsPattern() && t.catalog.tables[name] == nil {
			if _, err := t.catalog.load(ctx, name); err != nil {
				return err
			}
		}
	}
	return t.classifier.List(ctx, neverReached)
}

// neverReached stands for the binlog's end, which cannot be asked for. So no listing of tables counts as whole.
func neverReached(context.Context) (logpos.Coordinate, error) {
	return logpos.Coordinate{File: "end.1"}, nil
}
