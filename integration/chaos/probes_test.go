//go:build !byaddress

package chaos_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/lease"
)

// probe says how to read some of a rule's keys, and which replies the record explains.
type probe struct {
	rule string
	// kind is the keys' type in Redis.
	kind string
	// key makes the nth key. There is one for so many ids.
	key func(n int) string
	ids int
	// only, if it is set, is the one value that is a reply. Any other counts as a miss.
	only string
	// fits reports whether the nth key may hold a reply, which is not empty.
	fits func(p past, n int, got []item) bool
	// unleased says that an old value may show until the recheck.
	unleased bool
}

// item is a member of a collection with its value or score, or the value of a string.
type item struct{ member, value string }

// entryProbes are for shopRules, and for the rule "join" of each shop.
func entryProbes() []probe {
	points := func(r row) string { return strconv.Itoa(r.points) }
	plain := oneRow("plain", prefixed("plain:"), points)
	plain.unleased = true
	scored := func(id int, r row) item { return item{strconv.Itoa(id), points(r)} }
	list := grouped("list", "list", func(id int, _ row) item { return item{member: strconv.Itoa(id)} })
	hasMembers := list.fits
	list.fits = func(p past, n int, got []item) bool { return hasMembers(p, n, got) && inOrder(p, got) }
	return []probe{
		oneRow("leased", prefixed("leased:"), points),
		cachedAsNotFound("leased", prefixed("leased:")),
		plain,
		oneRow("card", cardKey, points),
		oneRow("hashed", hashedKey, points),
		oneRow("hot", prefixed("hot:"), func(r row) string {
			if r.who == 0 {
				return ""
			}
			return `{"points":` + points(r) + "}"
		}),
		oneRow("cached", prefixed("cached:"), points),
		oneRow("served", prefixed("served:"), points),
		oneRow("java", func(id int) string { return fmt.Sprintf("%sjava:%06d", javaStart, id) }, points),
		{rule: "row", kind: "hash", key: prefixed("row:"), ids: 1, fits: func(p past, id int, got []item) bool {
			return len(got) == 2 && slices.ContainsFunc(p(entryID(id)), func(v version) bool {
				return v.exists() && slices.Contains(got, item{"who", strconv.Itoa(v.who)}) && slices.Contains(got, item{"points", points(v.row)})
			})
		}},
		{rule: "join", kind: "string", key: prefixed("join:"), ids: 1, fits: func(p past, id int, got []item) bool {
			return slices.ContainsFunc(p(entryID(id)), func(v version) bool { return v.labels != "" && hasValue(p(v.labelID(v.grp)), got, points) })
		}},
		{rule: "page", kind: "string", key: halves("page"), ids: groupSize / 2, fits: addsUp},
		grouped("set", "set", func(_ int, r row) item { return item{member: strconv.Itoa(r.who)} }),
		grouped("zset", "zset", scored),
		list,
		{rule: "split", kind: "hash", key: halves("split"), ids: groupSize / 2, fits: func(p past, n int, got []item) bool {
			return hasItems(p, candidates(n/2), got, func(id rowID, r row) (item, bool) {
				it := scored(id.id, r)
				return it, r.grp == n/2 && int(crc32.ChecksumIEEE([]byte(it.member))%2) == n%2
			})
		}},
	}
}

func hashedKey(id int) string { return fmt.Sprintf("hashed:%x", sha256.Sum256(fmt.Append(nil, id))) }

// halves makes two keys for each group.
func halves(rule string) func(int) string {
	return func(n int) string { return fmt.Sprint(rule, ":", n/2, ":", n%2) }
}

// oneRow is for a string that is made of one entry. An entry whose value is "" has no key.
func oneRow(rule string, key func(id int) string, value func(row) string) probe {
	return probe{rule: rule, kind: "string", key: key, ids: 1, fits: func(p past, id int, got []item) bool { return hasValue(p(entryID(id)), got, value) }}
}

func hasValue(versions []version, got []item, value func(row) string) bool {
	for _, v := range slices.Backward(versions) {
		if v.exists() && value(v.row) == got[0].value {
			return true
		}
	}
	return false
}

// cachedAsNotFound reads the locks of an entry's keys.
func cachedAsNotFound(rule string, key func(id int) string) probe {
	return probe{
		rule: rule, kind: "string", key: func(id int) string { return lease.Lock(key(id)) }, ids: 1, only: notFound,
		fits: func(p past, id int, _ []item) bool { return mayBeAbsent(p(entryID(id))) },
	}
}

func mayBeAbsent(versions []version) bool {
	return slices.ContainsFunc(versions, func(v version) bool { return !v.exists() })
}

// candidates are the entries that can be in a group: its own, and those of the next.
func candidates(grp int) []rowID {
	ids := make([]rowID, 2*groupSize)
	for i := range ids {
		ids[i] = entryID(grp*groupSize + i)
	}
	return ids
}

// grouped is for a collection with an item for each entry of a group.
func grouped(rule, kind string, of func(id int, r row) item) probe {
	return probe{rule: rule, kind: kind, key: prefixed(rule + ":"), ids: groupSize, fits: func(p past, grp int, got []item) bool {
		return hasItems(p, candidates(grp), got, func(id rowID, r row) (item, bool) {
			if r.grp != grp {
				return item{}, false
			}
			return of(id.id, r), true
		})
	}}
}

// hasItems judges member by member, since a collection is patched so, and its tables are read one by one.
// Each item must be that of some version, and no member may lack that a row has had all the time.
func hasItems(p past, ids []rowID, got []item, of func(rowID, row) (item, bool)) bool {
	unexplained := slices.Clone(got)
	for _, id := range ids {
		member, always := "", true
		for i, v := range p(id) {
			it, belongs := of(id, v.row)
			if belongs = belongs && v.exists(); belongs {
				unexplained = slices.DeleteFunc(unexplained, func(other item) bool { return other == it })
			}
			member, always = it.member, always && belongs && (i == 0 || it.member == member)
		}
		if always && !slices.ContainsFunc(got, func(it item) bool { return it.member == member }) {
			return false
		}
	}
	return len(unexplained) == 0
}

// inOrder reports whether the entries of a list may have had falling points.
func inOrder(p past, got []item) bool {
	ceiling := math.MaxInt
	for _, it := range got {
		id, _ := strconv.Atoi(it.member) // It has been found to be an entry's.
		highest := -1
		for _, v := range p(entryID(id)) {
			if v.exists() && v.points <= ceiling {
				highest = max(highest, v.points)
			}
		}
		if ceiling = highest; ceiling < 0 {
			return false
		}
	}
	return true
}

// addsUp reports whether a page lies between the least and the most that its entries can add up to.
// An entry that moves to another server can be counted on both.
func addsUp(p past, n int, got []item) bool {
	var least, most int
	for _, id := range candidates(n / 2) {
		lowest, highest := math.MaxInt, map[*mysql]int{}
		for _, v := range p(id) {
			if v.grp != n/2 || v.who%2 != n%2 {
				v.points = 0
			}
			lowest, highest[v.server] = min(lowest, v.points), max(highest[v.server], v.points)
		}
		least += lowest
		for _, points := range highest {
			most += points
		}
	}
	sum, err := strconv.Atoi(got[0].value)
	return err == nil && least <= sum && sum <= most
}

// ask queues the reads of some keys.
func (p *probe) ask(ctx context.Context, pipe redis.Pipeliner, keys []string, oneByOne bool) {
	if p.kind == "string" && !oneByOne {
		pipe.MGet(ctx, keys...)
		return
	}
	for _, key := range keys {
		switch p.kind {
		case "string":
			pipe.Get(ctx, key)
		case "hash":
			pipe.HGetAll(ctx, key)
		case "set":
			pipe.SMembers(ctx, key)
		case "zset":
			pipe.ZRangeWithScores(ctx, key, 0, -1)
		case "list":
			pipe.LRange(ctx, key, 0, -1)
		}
	}
}

// itemsOf returns what a reply has for each key that was asked for, also if it is an error. A miss has no items.
func itemsOf(reply redis.Cmder) [][]item {
	var got []item
	switch reply := reply.(type) {
	case *redis.SliceCmd:
		each := make([][]item, len(reply.Args())-1)
		for i, value := range reply.Val() {
			if text, found := value.(string); found {
				each[i] = []item{{value: text}}
			}
		}
		return each
	case *redis.StringCmd:
		if reply.Err() == nil {
			got = []item{{value: reply.Val()}}
		}
	case *redis.MapStringStringCmd:
		for member, value := range reply.Val() {
			got = append(got, item{member, value})
		}
	case *redis.StringSliceCmd:
		for _, member := range reply.Val() {
			got = append(got, item{member: member})
		}
	case *redis.ZSliceCmd:
		for _, z := range reply.Val() {
			got = append(got, item{z.Member.(string), strconv.FormatFloat(z.Score, 'f', -1, 64)})
		}
	}
	return [][]item{got}
}
