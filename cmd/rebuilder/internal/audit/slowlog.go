package audit

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/display"
)

// slowEntries is how much of each master's slow log is read. It holds 128 by default.
const slowEntries = 1024

// slowLog sums up the O(N) commands in the slow logs, by command.
type slowLog map[string]slowCommand

type slowCommand struct {
	calls   int64
	longest time.Duration
	key     string // of the longest call
}

func (l slowLog) read(ctx context.Context, node redis.UniversalClient, refusals *refusals) error {
	entries, err := node.SlowLogGet(ctx, slowEntries).Result()
	for _, entry := range entries {
		if len(entry.Args) == 0 {
			continue
		}
		name := strings.ToUpper(entry.Args[0])
		if remedy(name) == "" {
			continue
		}
		command := l[name]
		if command.calls++; entry.Duration >= command.longest {
			command.longest, command.key = entry.Duration, keyOf(name, entry.Args[1:])
		}
		l[name] = command
	}
	return refusals.note("SLOWLOG GET", err)
}

// keyOf returns the first key among a command's arguments. The others may be values, and are not shown.
func keyOf(command string, args []string) string {
	at := 0
	switch command {
	case "FLUSHALL", "FLUSHDB":
		return ""
	case "SINTERCARD", "ZINTERCARD", "ZUNION", "ZINTER", "ZDIFF", "BITOP":
		at = 1
	}
	if at >= len(args) {
		return ""
	}
	return display.Key(args[at])
}

// remedy says what to do about a command whose time grows with the data, and is empty for any other.
func remedy(command string) string {
	switch command {
	case "KEYS":
		return "use SCAN"
	case "DEL":
		return "use UNLINK"
	case "FLUSHALL", "FLUSHDB":
		return "use SCAN and UNLINK, or add ASYNC"
	case "HGETALL", "HKEYS", "HVALS":
		return "use HMGET or HSCAN"
	case "SMEMBERS":
		return "use SISMEMBER or SSCAN"
	case "LRANGE", "LTRIM", "XRANGE", "XREVRANGE", "ZRANGE", "ZREVRANGE", "ZRANGEBYSCORE", "ZREVRANGEBYSCORE", "ZRANGEBYLEX",
		"ZREVRANGEBYLEX", "ZRANGESTORE", "ZREMRANGEBYSCORE", "ZREMRANGEBYRANK", "ZREMRANGEBYLEX", "BITCOUNT", "BITPOS":
		return "take a short range at a time"
	case "LINDEX", "LINSERT", "LPOS", "LREM", "LSET", "SORT", "SORT_RO":
		return "keep a sorted set instead"
	case "SUNION", "SINTER", "SDIFF", "SUNIONSTORE", "SINTERSTORE", "SDIFFSTORE", "SINTERCARD", "BITOP",
		"ZUNION", "ZINTER", "ZDIFF", "ZUNIONSTORE", "ZINTERSTORE", "ZDIFFSTORE", "ZINTERCARD":
		return "keep the result up to date instead of computing it"
	case "MGET", "MSET", "HMGET":
		return "send smaller batches"
	}
	return ""
}

func (l slowLog) cases() []Case {
	var cases []Case
	for name, command := range l {
		cases = append(cases, Case{
			Command: name, Count: command.calls, Example: command.key,
			Detail: fmt.Sprintf("took up to %s; %s", command.longest, remedy(name)),
		})
	}
	return cases
}
