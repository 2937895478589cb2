package state

import (
	"context"
	_ "embed"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/outage"
)

var (
	//go:embed canary.lua
	canarySource string
	canaryScript = redis.NewScript(canarySource)
)

// UnknownReplID is the replication id of a master that does not allow INFO.
const UnknownReplID = "unknown"

// Canary is a key on one master that shows when the master has gone back in time.
type Canary struct {
	rdb redis.UniversalClient
	// Key is its name, and Node the id of its master in a cluster.
	Key, Node string
}

// Canaries returns a canary for each master. In a cluster it lives in the
// master's highest slot, since resharding takes the lowest first.
func (s *Store) Canaries(ctx context.Context) ([]Canary, error) {
	cluster, ok := s.rdb.(*redis.ClusterClient)
	if !ok {
		return []Canary{{rdb: s.rdb, Key: s.key("canary")}}, nil
	}
	ranges, err := slotRanges(ctx, cluster)
	if err != nil {
		return nil, err
	}
	highest := map[string]int{}
	for _, r := range ranges {
		highest[r.Nodes[0].ID] = max(highest[r.Nodes[0].ID], r.End)
	}
	var canaries []Canary
	for node, slot := range highest {
		canaries = append(canaries, Canary{rdb: s.rdb, Key: s.key("canary:{" + keyspace.Tag(slot) + "}"), Node: node})
	}
	return canaries, nil
}

// slotRanges asks any node, and if that is down, one master after another.
//
//nolint:staticcheck // CLUSTER SHARDS also lists a failed master as one
func slotRanges(ctx context.Context, cluster *redis.ClusterClient) ([]redis.ClusterSlot, error) {
	ranges, err := cluster.ClusterSlots(ctx).Result()
	if outage.IsTrouble(err) {
		masters, _ := keyspace.Masters(ctx, cluster)
		for i := 0; i < len(masters) && err != nil; i++ {
			ranges, err = masters[i].ClusterSlots(ctx).Result()
		}
	}
	return ranges, err
}

// Checkpoint says how much of a rule's work a master held when its canary was written.
type Checkpoint struct {
	// Watermark is by MySQL's clock. Every earlier commit had been applied.
	Watermark time.Time
	// At is by the clock of the rule's state. Every job that was done earlier had been written.
	At time.Time
}

// Reading is what a canary showed.
type Reading struct {
	Canary
	// ReplID is the master's replication id, which changes at a failover or restart.
	// Written is the one that the canary was last written in, or "" if it is missing.
	ReplID, Written string
	// Writes counts the canary's writes.
	Writes int
	// Checkpoints are by rule. Those of Former were left when the id FormerReplID ended.
	Checkpoints, Former map[string]Checkpoint
	FormerReplID        string
}

// Names reports whether the canary shows that a rule has had state.
func (r Reading) Names(rule string) bool {
	_, named := r.Checkpoints[rule]
	return named
}

// ReadCanaries reads that of each master. With an [outage.Trouble] it returns them all, and those that were not read have no ReplID.
func (s *Store) ReadCanaries(ctx context.Context) ([]Reading, error) {
	all, err := s.Canaries(ctx)
	var troubles outage.Troubles
	readings := make([]Reading, len(all))
	for i := 0; i < len(all) && err == nil; i++ {
		readings[i], err = all[i].Read(ctx)
		err = troubles.Pass(err)
	}
	return readings, troubles.End(err)
}

// Read reads the canary.
func (c Canary) Read(ctx context.Context) (Reading, error) {
	reply, err := canaryScript.Run(ctx, c.rdb, []string{c.Key}).StringSlice()
	if err != nil {
		return Reading{Canary: c}, translate(err)
	}
	r := Reading{Canary: c, ReplID: reply[0], Checkpoints: map[string]Checkpoint{}, Former: map[string]Checkpoint{}}
	for pair := range slices.Chunk(reply[1:], 2) {
		switch field, rule, _ := strings.Cut(pair[0], ":"); field {
		case "history":
			r.Written = pair[1]
		case "former_history":
			r.FormerReplID = pair[1]
		case "turn":
			r.Writes, _ = strconv.Atoi(pair[1])
		case "rule":
			r.Checkpoints[rule] = parseCheckpoint(pair[1])
		case "former":
			r.Former[rule] = parseCheckpoint(pair[1])
		}
	}
	return r, nil
}

func parseCheckpoint(text string) Checkpoint {
	watermark, at, _ := strings.Cut(text, " ")
	return Checkpoint{Watermark: parseMillis(watermark), At: parseMillis(at)}
}

// Accept says that any loss which the reading shows has been dealt with, and stores checkpoints.
// It does nothing if the master has lost more since, which is then left for the next reading.
func (r Reading) Accept(ctx context.Context, checkpoints map[string]Checkpoint) error {
	args := []any{r.ReplID, r.Writes}
	for _, rule := range slices.Sorted(maps.Keys(checkpoints)) {
		args = append(args, "rule:"+rule, millis(checkpoints[rule].Watermark)+" "+millis(checkpoints[rule].At))
	}
	if err := canaryScript.Run(ctx, r.rdb, []string{r.Key}, args...).Err(); err != nil {
		return translate(err)
	}
	return r.rdb.Touch(ctx, r.Key).Err()
}
