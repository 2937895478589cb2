package service

import (
	"context"
	"fmt"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/kafka"
	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/connect"
	"github.com/rebuilder/rebuilder/internal/outage"
	"github.com/rebuilder/rebuilder/internal/state"
)

// groupPatience is how long a consumer group's members are watched for commits that Redis shows no sign of.
const groupPatience = 4 * time.Second

// groupLook is one look at a consumer group and at Redis.
type groupLook struct {
	// committed sums the group's offsets, and canaryWrites the writes by which every worker shows itself twice a second.
	committed    int64
	canaryWrites int
}

// groupWatch follows a group's members from look to look.
type groupWatch struct {
	// since is the look that later ones are compared with.
	since groupLook
	// grace is set once the members are seen to work elsewhere. Redis's address may just have moved, and they need that long to follow it.
	grace time.Duration
}

// judge takes the next look, and reports whether the watch is over and whether the members serve another Redis.
func (w *groupWatch) judge(now groupLook, elapsed time.Duration) (done, foreign bool) {
	switch {
	case now.canaryWrites != w.since.canaryWrites:
		return true, false
	case elapsed < w.grace+groupPatience/2: // A worker of this Redis may commit, and crash before its next write.
		w.since = now
	case elapsed < w.grace+groupPatience:
	case now.committed == w.since.committed:
		return true, false
	case w.grace == 0:
		w.grace = connect.ConnectionLife
	default:
		return true, true
	}
	return false, false
}

// checkGroup refuses to join a group whose members are getting on with their work, and not in this Redis.
// Each Redis would then get only some partitions' changes. What cannot be read refuses nothing.
func checkGroup(ctx context.Context, parts *Parts, group kafka.Options) error {
	first, ok := lookAtGroup(ctx, parts, group)
	if !ok {
		return nil
	}
	began, watch := time.Now(), groupWatch{since: first}
	return outage.Poll(ctx, 200*time.Millisecond, func() (bool, error) {
		elapsed := time.Since(began)
		now, ok := lookAtGroup(ctx, parts, group)
		if !ok {
			return true, nil
		}
		if done, foreign := watch.judge(now, elapsed); !foreign {
			return done, nil
		}
		return true, fmt.Errorf("%w: the workers in the Kafka group %s serve another Redis than %s; give each Redis a deployment with a name of its own",
			cdc.ErrInUse, group.Group, connect.RedisName(parts.Config))
	})
}

// lookAtGroup reports false if the group has no members, or a server does not answer.
func lookAtGroup(ctx context.Context, parts *Parts, group kafka.Options) (look groupLook, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, groupPatience)
	defer cancel()
	info, err := kafka.Inspect(ctx, group)
	if err != nil || len(info.Members) == 0 {
		return look, false
	}
	for p, backlog := range info.Backlog {
		look.committed += info.Changes.Partitions[p].End - backlog
	}
	canaries, err := state.New(parts.Redis, parts.Config.Name).ReadCanaries(ctx)
	for _, canary := range canaries {
		look.canaryWrites += canary.Writes
	}
	return look, err == nil
}
