package explain

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/rebuild"
)

// Of a cached value, no more is read than this, a page at a time, so that a bigkey stalls neither side.
const (
	maxBytes   = 1 << 20
	maxMembers = 5000
	page       = 500
)

// rows is the Type of what MySQL gives for a rule that only deletes.
const rows = "rows"

// Value is a string or a collection, or the beginning of one.
type Value struct {
	// Type is Redis's, or "rows".
	Type    string   `json:"type"`
	Text    string   `json:"text,omitempty"`
	Members []Member `json:"members,omitempty"`
	// Cut says that there is more.
	Cut bool `json:"cut,omitempty"`
}

// Member is a hash's field and value, a set's member, a zset's member and score, or the place and text of a list's element or a row.
type Member struct {
	Name  string `json:"name"`
	Value string `json:"value,omitempty"`
}

func trueValue(e rebuild.Explanation) *Value {
	switch {
	case len(e.Items) == 0:
		return nil
	case e.Type == "":
		return collection(rows, e.Items, e.Cut)
	case e.Type == "string":
		return &Value{Type: e.Type, Text: e.Items[0][:min(len(e.Items[0]), maxBytes)], Cut: len(e.Items[0]) > maxBytes}
	case e.Type == "zset":
		// ZADD takes the score first, and ZSCAN gives it last.
		for i := 0; i < len(e.Items); i += 2 {
			e.Items[i], e.Items[i+1] = e.Items[i+1], e.Items[i]
		}
	}
	return collection(e.Type, e.Items, e.Cut)
}

func cachedValue(ctx context.Context, rdb redis.UniversalClient, key, kind string) (*Value, error) {
	switch kind {
	case "none":
		return nil, nil
	case "string":
		text, err := rdb.GetRange(ctx, key, 0, maxBytes).Result()
		return &Value{Type: kind, Text: text[:min(len(text), maxBytes)], Cut: len(text) > maxBytes}, err
	case "hash", "set", "zset", "list":
	default:
		return &Value{Type: kind, Cut: true}, nil
	}
	var items []string
	for cursor, pages, bytes := uint64(0), 1, 0; ; pages++ {
		more, next, err := readPage(ctx, rdb, key, kind, cursor)
		for _, item := range more {
			bytes += len(item)
		}
		if items, cursor = append(items, more...), next; err != nil || cursor == 0 || pages > maxMembers/page || bytes > maxBytes {
			return collection(kind, items, cursor != 0), err
		}
	}
}

func readPage(ctx context.Context, rdb redis.UniversalClient, key, kind string, cursor uint64) (items []string, next uint64, err error) {
	if kind != "list" {
		return keyspace.ScanMembers(ctx, rdb, kind, key, cursor, page).Result()
	}
	if items, err = rdb.LRange(ctx, key, int64(cursor), int64(cursor)+page-1).Result(); len(items) == page {
		next = cursor + page
	}
	return items, next, err
}

// collection keeps the order of a list or of rows. Other members are sorted, and of one that comes twice the last stands.
func collection(kind string, items []string, cut bool) *Value {
	v := &Value{Type: kind, Cut: cut}
	if kind == "list" || kind == rows {
		for i, item := range items {
			v.Members = append(v.Members, Member{Name: strconv.Itoa(i), Value: item})
		}
		return v
	}
	for i := len(items) - 1; i >= 0; i-- {
		if kind == "set" {
			v.Members = append(v.Members, Member{Name: items[i]})
			continue
		}
		m := Member{Name: items[i-1], Value: items[i]}
		if score, err := strconv.ParseFloat(m.Value, 64); err == nil && kind == "zset" {
			m.Value = strconv.FormatFloat(score, 'f', -1, 64)
		}
		v.Members = append(v.Members, m)
		i--
	}
	slices.SortStableFunc(v.Members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	v.Members = slices.CompactFunc(v.Members, func(a, b Member) bool { return a.Name == b.Name })
	return v
}
