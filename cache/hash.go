package cache

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed present.lua
var presentScript string

// hashPage is how many fields one command reads.
const hashPage = 500

// HashOptions configures a [Hash].
type HashOptions struct {
	Rule Rule
	// Split is the rule's split, if it has one.
	Split int
}

// Hash reads hashes that may be too big to read whole. It never stores one, so
// it suits a rule with rebuild: always. It is safe for concurrent use.
type Hash struct {
	*rule
	split int
}

// NewHash returns a reader of hashes that uses a client.
func NewHash(client *Client, o HashOptions) (*Hash, error) {
	if o.Split < 0 {
		return nil, fmt.Errorf("cache: HashOptions.Split is %d; set it to the rule's split, or leave it zero", o.Split)
	}
	r, err := newRule(client, o.Rule)
	if err != nil {
		return nil, err
	}
	return &Hash{rule: r, split: o.Split}, nil
}

// part names the Redis key that holds a field.
func (h *Hash) part(key, field string) string {
	if h.split == 0 {
		return key
	}
	return key + ":" + strconv.Itoa(int(crc32.ChecksumIEEE([]byte(field))%uint32(h.split)))
}

func (h *Hash) parts(key string) []string {
	if h.split == 0 {
		return []string{key}
	}
	parts := make([]string, h.split)
	for i := range parts {
		parts[i] = key + ":" + strconv.Itoa(i)
	}
	return parts
}

// Fields returns those of the fields that a hash has, by HMGET.
//
// Redis cannot tell an empty hash or part from an evicted one. So the fields of
// one that is missing go to load, within the client's limit on direct loads,
// unless the bloom filter denies the key. With an error, Fields returns the
// values that it did get.
func (h *Hash) Fields(ctx context.Context, key string, fields []string, load func(ctx context.Context, fields []string) (map[string]string, error)) (map[string]string, error) {
	values := make(map[string]string, len(fields))
	unread, usable := slices.Clone(fields), false
	if h.fresh(ctx) {
		missing, err := h.readFields(ctx, key, fields, values)
		if err != nil && isWrongType(err) {
			h.report(Failed)
			return values, h.wrongType("hash", err)
		}
		unread, usable = missing, err == nil
	}
	outcome, err := h.loadFields(ctx, key, unread, usable, values, load)
	if err != nil {
		outcome = outcomeOf(err)
	} else if usable && outcome != Hit && len(values) == 0 {
		h.client.countMisses(ctx, 1)
	}
	h.report(outcome)
	return values, err
}

func (h *Hash) loadFields(ctx context.Context, key string, fields []string, usable bool, values map[string]string, load loader) (Outcome, error) {
	switch {
	case len(fields) == 0:
		return Hit, nil
	case usable && h.client.blocked(ctx):
		return Blocked, ErrTooManyMisses
	case usable && len(h.absent(ctx, key)) > 0:
		return Filtered, nil
	}
	return Direct, h.client.direct(ctx, func() error {
		began := time.Now()
		loaded, err := load(ctx, fields)
		if errors.Is(err, ErrNotFound) {
			err = nil
		}
		h.client.opts.Hooks.load(h.config.Name, began, err)
		if err == nil {
			maps.Copy(values, loaded)
		}
		return err
	})
}

// page is some fields of one part.
type page struct {
	part   string
	fields []string
	values []any
}

// readFields puts what Redis has into values, and returns the fields of the
// parts that are missing or, with an error, could not be read.
func (h *Hash) readFields(ctx context.Context, key string, fields []string, values map[string]string) (missing []string, err error) {
	pages := h.paginate(key, fields)
	cmds := make([]*redis.SliceCmd, len(pages))
	failed := h.client.pipeline(ctx, len(pages), func(p redis.Pipeliner, i int) { cmds[i] = p.HMGet(ctx, pages[i].part, pages[i].fields...) })
	if failed.total() {
		return slices.Clone(fields), failed.err
	}
	var blank []*page
	for i, page := range pages {
		if failed.of(i) != nil {
			continue
		}
		if page.values = cmds[i].Val(); !slices.ContainsFunc(page.values, func(v any) bool { return v != nil }) {
			blank = append(blank, page)
		}
	}
	reread := h.rereadIfPresent(ctx, blank)
	if reread.total() {
		return slices.Clone(fields), reread.err
	}
	for _, page := range pages {
		if page.values == nil {
			missing = append(missing, page.fields...)
		}
		for i, value := range page.values {
			if text, ok := value.(string); ok {
				values[page.fields[i]] = text
			}
		}
	}
	return missing, cmp.Or(failed.err, reread.err)
}

func (h *Hash) paginate(key string, fields []string) (pages []*page) {
	open := map[string]*page{}
	for _, field := range fields {
		part := h.part(key, field)
		if open[part] == nil || len(open[part].fields) == hashPage {
			open[part] = &page{part: part}
			pages = append(pages, open[part])
		}
		open[part].fields = append(open[part].fields, field)
	}
	return pages
}

// rereadIfPresent tells a hash without the fields from a missing one, whose page gets no values.
func (h *Hash) rereadIfPresent(ctx context.Context, pages []*page) faults {
	if len(pages) == 0 {
		return faults{}
	}
	var cmds []*redis.Cmd
	failed := h.client.pipeline(ctx, len(pages), func(p redis.Pipeliner, i int) {
		cmds = append(cmds, p.Eval(ctx, presentScript, []string{pages[i].part}, append([]string{"HMGET"}, pages[i].fields...)))
	})
	for i, cmd := range cmds {
		pages[i].values, _ = cmd.Slice()
	}
	return failed
}

// Invalidate is [Cache.Invalidate] for a hash. Of a split hash it removes only
// the parts that hold the given fields, or with no fields every part.
func (h *Hash) Invalidate(ctx context.Context, key string, fields ...string) error {
	parts := h.parts(key)
	if len(fields) > 0 {
		parts = nil
		for _, page := range h.paginate(key, fields) {
			parts = append(parts, page.part)
		}
	}
	return h.invalidate(ctx, parts, key)
}

// AddToFilter is [Cache.AddToFilter] for hashes.
func (h *Hash) AddToFilter(ctx context.Context, keys ...string) error {
	return h.addToFilter(ctx, keys...)
}
