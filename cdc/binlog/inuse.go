package binlog

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/reader"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/internal/outage"
)

// handOver is how long a reader of the same deployment may go on with a former source.
const handOver = 10 * time.Second

// refuseIfInUse waits until a position from an unrelated server is no longer being saved.
func (f *follower) refuseIfInUse(ctx context.Context, s *server.Server, p *position) error {
	if sameLog(p, s) || p.Saved.IsZero() {
		return nil
	}
	if _, gap, err := resume(ctx, s, p); gap == "" {
		return err
	}
	var last []byte
	began, moved := time.Now(), time.Now()
	return outage.Poll(ctx, savePeriod/2, func() (bool, error) {
		data, err := f.Positions.LoadPosition(ctx)
		switch {
		case err != nil:
			return true, err
		case bytes.Equal(data, last):
			return time.Since(moved) > reader.QuietSaves, nil
		case time.Since(began) > handOver:
			return true, fmt.Errorf("%w: a reader named %q is following another MySQL, server %s; give this deployment a name of its own", cdc.ErrInUse, f.Name, p.Server)
		}
		last, moved = data, time.Now()
		return false, nil
	})
}
