package reader

import (
	"slices"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
)

// Claims decides which watch a mark may claim while part of its range was read under a narrower one.
type Claims struct {
	mu     sync.Mutex
	limits []formerWatch
}

type formerWatch struct {
	watch cdc.Watch
	until time.Time // by the server's clock
}

// Limit says that commits before a time may have been read under this watch.
func (c *Claims) Limit(watch cdc.Watch, until time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limits = append(c.limits, formerWatch{watch, until})
}

// Of returns the part of a watch under which every commit since a time was read.
func (c *Claims) Of(watch cdc.Watch, since time.Time) cdc.Watch {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limits = slices.DeleteFunc(c.limits, func(f formerWatch) bool { return since.After(f.until) })
	for _, former := range c.limits {
		watch = shared(watch, former.watch)
	}
	return watch
}

func shared(a, b cdc.Watch) cdc.Watch {
	both := cdc.Watch{}
	for table, columns := range a {
		if _, ok := b[table]; ok {
			both[table] = slices.DeleteFunc(slices.Clone(columns), func(column string) bool { return !b.Covers(cdc.Watch{table: {column}}) })
		}
	}
	return both
}
