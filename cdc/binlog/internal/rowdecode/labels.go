package rowdecode

import (
	"context"
	"math/bits"
	"slices"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// labels are the members of an ENUM or SET.
type labels struct {
	texts []string
	// doubtful has the labels that the catalog could not show, each with the
	// time from which find may look for it.
	doubtful map[int]time.Time
	find     func(ctx context.Context, i int) (label string, ok bool, err error)
}

func (d *Decoder) labelsOf(t cdc.Table, c schema.Column) labels {
	if len(c.DoubtfulLabels) == 0 {
		return labels{texts: c.Labels}
	}
	l := labels{texts: slices.Clone(c.Labels), doubtful: map[int]time.Time{}}
	for _, i := range c.DoubtfulLabels {
		l.doubtful[i] = time.Time{}
	}
	l.find = func(ctx context.Context, i int) (string, bool, error) {
		label, ok, err := schema.FindLabel(ctx, d.server.db, t, c, i)
		if err != nil || !ok {
			return "", false, err
		}
		horizon, err := d.server.binlogEnd(ctx) // today's rows are as much a guess as today's catalog
		if err == nil {
			d.guesses.note(t, horizon)
		}
		return label, true, err
	}
	return l
}

// appendEnum appends nothing for 0, which stands for an invalid value.
func (l *labels) appendEnum(ctx context.Context, text []byte, number uint64) ([]byte, error) {
	if number == 0 {
		return text, nil
	}
	return l.appendLabel(ctx, text, int(number-1))
}

func (l *labels) appendSet(ctx context.Context, text []byte, members uint64) (_ []byte, err error) {
	for start := len(text); members != 0 && err == nil; members &= members - 1 {
		if len(text) > start {
			text = append(text, ',')
		}
		text, err = l.appendLabel(ctx, text, bits.TrailingZeros64(members))
	}
	return text, err
}

func (l *labels) appendLabel(ctx context.Context, text []byte, i int) ([]byte, error) {
	if i >= len(l.texts) {
		return nil, errNoValue
	}
	if _, doubtful := l.doubtful[i]; doubtful {
		if err := l.settle(ctx, i); err != nil {
			return nil, err
		}
	}
	return append(text, l.texts[i]...), nil
}

// settle looks for a doubtful label. Searches that fail take at most a tenth of the time.
func (l *labels) settle(ctx context.Context, i int) error {
	began := time.Now()
	if began.Before(l.doubtful[i]) {
		return errNoValue
	}
	label, ok, err := l.find(ctx, i)
	if err != nil {
		return err
	}
	if !ok {
		took := time.Since(began)
		for j := range l.doubtful {
			if j == i || took >= time.Second { // the table is locked or large, for any label
				l.doubtful[j] = began.Add(10 * took)
			}
		}
		return errNoValue
	}
	l.texts[i] = label
	delete(l.doubtful, i)
	return nil
}
