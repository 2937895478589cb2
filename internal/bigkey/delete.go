package bigkey

import (
	"context"
	"time"
)

// DeleteOptions says how to delete.
type DeleteOptions struct {
	// DrainAbove is the number of members above which a collection is drained. Negative leaves everything to UNLINK.
	DrainAbove int
	// Progress is told how many members have been drained, and how many there were.
	Progress func(done, total int64)
}

// Delete makes keys vanish, and then drains the bin, with whatever an interrupted
// call has left there. It returns the keys as they were, as far as it has come.
func (b *Bin) Delete(ctx context.Context, names []string, o DeleteOptions) (keys []Key, drained int64, err error) {
	if keys, err = Measure(ctx, b.rdb, names); err != nil {
		return nil, 0, err
	}
	for i, k := range keys {
		if err := b.discard(ctx, k, o.DrainAbove); err != nil {
			return keys[:i], 0, err
		}
	}
	total, err := b.members(ctx)
	if err != nil {
		return keys, 0, err
	}
	o.Progress(0, total)
	err = b.Empty(ctx, func(members int) {
		drained += int64(members)
		o.Progress(drained, total)
	})
	return keys, drained, err
}

func (b *Bin) discard(ctx context.Context, k Key, drainAbove int) error {
	if err := ctx.Err(); err != nil || k.Type == "none" {
		return err
	}
	if drainAbove < 0 || k.Size <= int64(drainAbove) || k.Type == "string" || k.Type == "stream" {
		return b.rdb.Unlink(ctx, k.Name).Err()
	}
	// Interrupted halfway, this would leave the key on hold, where the next call does not look.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	return b.SetAside(ctx, k.Name)
}

// members counts those of the keys that are first in line to be drained.
func (b *Bin) members(ctx context.Context) (total int64, err error) {
	due, err := b.Due(ctx)
	if err != nil {
		return 0, err
	}
	keys, err := Measure(ctx, b.rdb, due)
	for _, k := range keys {
		total += k.Size
	}
	return total, err
}
