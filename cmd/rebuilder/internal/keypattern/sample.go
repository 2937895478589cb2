package keypattern

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
)

// DefaultSampleSize takes ten seconds at the default rate.
const DefaultSampleSize = 50_000

// maxKeyBytes bounds a sample's memory. No template is written for longer keys.
const maxKeyBytes = 1024

// Sample is some of the keys of a Redis, without rebuilder's own.
type Sample struct {
	// Keys are distinct, and in SCAN's order, which is as good as random.
	Keys []string
	// Complete says that the scan reached the end.
	Complete bool
}

var errEnough = errors.New("the sample is large enough")

// TakeSample scans about size keys, an equal share on each master, at perSecond keys
// a second. A rate of zero lifts the limit.
func TakeSample(ctx context.Context, rdb redis.UniversalClient, size, perSecond int) (Sample, error) {
	masters, err := keyspace.Masters(ctx, rdb)
	if err != nil {
		return Sample{}, err
	}
	sample, seen := Sample{Complete: true}, map[string]bool{}
	for _, master := range masters {
		left := max(1, size/len(masters))
		err := keyspace.ScanPaced(ctx, master, perSecond, 1000, func(page []string) error {
			taken := page[:min(len(page), left)]
			sample.add(taken, seen)
			if left -= len(taken); len(taken) < len(page) {
				return errEnough
			}
			return nil
		})
		if errors.Is(err, errEnough) {
			sample.Complete = false
		} else if err != nil {
			return Sample{}, err
		}
	}
	return sample, nil
}

func (s *Sample) add(keys []string, seen map[string]bool) {
	for _, key := range keys {
		if OwnPrefix(key) == "" && !seen[key] && len(key) <= maxKeyBytes {
			s.Keys, seen[key] = append(s.Keys, key), true
		}
	}
}

// OwnPrefix returns the beginning that marks a key as rebuilder's own, or "" for any other key.
func OwnPrefix(key string) string {
	for _, prefix := range []string{keyspace.OwnPrefix, keyspace.LockPrefix} {
		if strings.HasPrefix(key, prefix) {
			return prefix
		}
	}
	return ""
}

// Types returns the distinct Redis types of some keys, in order.
func Types(ctx context.Context, rdb redis.UniversalClient, keys []string) ([]string, error) {
	pipe := rdb.Pipeline()
	replies := make([]*redis.StatusCmd, len(keys))
	for i, key := range keys {
		replies[i] = pipe.Type(ctx, key)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	var types []string
	for _, reply := range replies {
		if reply.Val() != "none" {
			types = append(types, reply.Val())
		}
	}
	slices.Sort(types)
	return slices.Compact(types), nil
}
