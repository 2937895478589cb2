// Package feed fetches from any number of partitions, with one request at a time for each broker.
package feed

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/rebuilder/rebuilder/cdc/internal/broker"
	"github.com/rebuilder/rebuilder/cdc/internal/records"
	"github.com/rebuilder/rebuilder/internal/outage"
)

const (
	fetchBytes = 2 << 20
	// trust is the longest that a cursor may look away from its partition and still trust its offset.
	trust = 2 * time.Second
)

// Visitor is told what a feed reads.
type Visitor interface {
	// Record is given one that is valid during the call.
	Record(ctx context.Context, from broker.Place, r *records.Record) error
	// Lost describes records of a topic that were gone before they could be read.
	Lost(ctx context.Context, topic, what string) error
}

// Feed has a cursor in each partition. Its caller calls Ask, takes an answer from Answers,
// gives that to Read, and begins again. It is not safe for concurrent use.
type Feed struct {
	// Answers has room for none.
	Answers chan Answer

	client  *broker.Client
	log     *slog.Logger
	cursors map[broker.Place]*cursor
	// queue has the cursors in the order to ask for them. One that has got records goes to the end, so that none starves.
	queue   []*cursor
	asked   map[int32]bool
	outages map[int32]*outage.Server
	running sync.WaitGroup
}

type cursor struct {
	broker.Cursor
	// leader is NoLeader from a failure until the next call of Lead.
	leader int32
	// stop is the first offset that is not to be read, or -1.
	stop        int64
	asked, gave bool
	// replaced says that it has had to go back.
	replaced bool
}

// Answer is one broker's.
type Answer struct {
	leader   int32
	cursors  []*cursor
	pages    map[broker.Place]broker.Page
	err      error
	Received time.Time
}

// New returns a feed of no partitions. Call Wait after the context of its last Ask has ended.
func New(client *broker.Client, log *slog.Logger) *Feed {
	return &Feed{
		Answers: make(chan Answer), client: client, log: log,
		cursors: map[broker.Place]*cursor{}, asked: map[int32]bool{}, outages: map[int32]*outage.Server{},
	}
}

// Wait returns once no request is under way.
func (f *Feed) Wait() { f.running.Wait() }

// Add begins a partition at a point.
func (f *Feed) Add(p broker.Place, at broker.Point) {
	c := &cursor{Cursor: broker.Cursor{Place: p, At: at}, leader: broker.NoLeader, stop: -1}
	f.cursors[p], f.queue = c, append(f.queue, c)
}

// Remove drops a partition.
func (f *Feed) Remove(p broker.Place) {
	delete(f.cursors, p)
	f.queue = slices.DeleteFunc(f.queue, func(c *cursor) bool { return c.Place == p })
}

// Lead says who leads the partitions now.
func (f *Feed) Lead(leaders broker.Leaders) {
	for p, leader := range leaders {
		if c := f.cursors[p]; c != nil {
			c.leader = leader
		}
	}
}

// Points returns where each partition would resume.
func (f *Feed) Points() map[broker.Place]broker.Point {
	points := make(map[broker.Place]broker.Point, len(f.cursors))
	for p, c := range f.cursors {
		points[p] = c.At
	}
	return points
}

// Reached reports whether every partition of ends has been read up to there.
func (f *Feed) Reached(ends map[broker.Place]int64) bool {
	for p, end := range ends {
		if c := f.cursors[p]; c == nil || c.At.Offset < end {
			return false
		}
	}
	return true
}

// Ask sends a request to each broker that has none under way.
func (f *Feed) Ask(ctx context.Context) {
	groups := map[int32][]*cursor{}
	for _, c := range f.queue {
		if c.leader != broker.NoLeader && !c.asked && !f.asked[c.leader] {
			groups[c.leader] = append(groups[c.leader], c)
		}
	}
	for leader, cursors := range groups {
		wants := make([]broker.Want, len(cursors))
		for i, c := range cursors {
			c.asked, wants[i] = true, broker.Want{Place: c.Place, Offset: c.From(trust)}
		}
		f.asked[leader] = true
		f.running.Go(func() {
			pages, err := f.client.FetchFrom(ctx, leader, wants, fetchBytes)
			select {
			case f.Answers <- Answer{leader, cursors, pages, err, time.Now()}:
			case <-ctx.Done():
			}
		})
	}
}

// Read shows the visitor an answer. It fails if the visitor does, or on what only an operator can fix.
func (f *Feed) Read(ctx context.Context, a Answer, v Visitor) error {
	var failure error
	for _, c := range a.cursors {
		page, ok := a.pages[c.Place]
		if c.asked, c.gave = false, false; f.cursors[c.Place] != c || !ok && a.err == nil {
			continue
		}
		if a.err != nil {
			page.Err = a.err
		}
		trouble, err := f.read(ctx, c, page, v)
		switch {
		case err != nil:
			return err
		case broker.Denied(trouble):
			return FatalError{f.client.Explain(fmt.Errorf("read %s: %w", c, trouble))}
		case trouble != nil:
			c.leader, failure = broker.NoLeader, fmt.Errorf("read %s: %w", c, trouble)
		}
	}
	slices.SortStableFunc(f.queue, func(a, b *cursor) int { return rank(a) - rank(b) })
	delete(f.asked, a.leader)
	f.report(ctx, a.leader, failure)
	return nil
}

// Gone describes the loss of a whole partition.
func Gone(p broker.Place) string {
	return p.String() + " is gone, with any messages that had not been read"
}

func rank(c *cursor) int {
	if c.gave {
		return 1
	}
	return 0
}

func (f *Feed) report(ctx context.Context, leader int32, failure error) {
	if f.outages[leader] == nil {
		f.outages[leader] = outage.New(fmt.Sprintf("Kafka's broker %d", leader), f.log)
	}
	if failure == nil {
		f.outages[leader].Answered()
	} else if !broker.Transient(failure) && ctx.Err() == nil {
		f.outages[leader].Failed(failure)
	}
}

// read returns Kafka's failure as trouble, and the visitor's as err.
func (f *Feed) read(ctx context.Context, c *cursor, page broker.Page, v Visitor) (trouble, err error) {
	var scanner *records.Scanner
	if trouble = page.Err; trouble == nil {
		scanner, trouble = c.Open(page)
	}
	if broker.IsDisplaced(trouble) {
		return f.restart(ctx, c, v)
	}
	if errors.Is(trouble, broker.ErrNoTopic) && c.At.Timestamp == 0 && c.At.Offset > 0 && c.stop < 0 { // Nothing would show that it has come back as another.
		c.At = broker.Point{}
		return trouble, v.Lost(ctx, c.Topic, Gone(c.Place))
	}
	if scanner == nil {
		return trouble, nil
	}
	from := c.At.Offset
	for r := scanner.Next(); r != nil && (c.stop < 0 || r.Offset < c.stop); r = scanner.Next() {
		if err := v.Record(ctx, c.Place, r); err != nil {
			return nil, err
		}
		c.At = broker.Point{Offset: r.Offset + 1, Timestamp: r.Time}
	}
	if next := scanner.Offset(); next > c.At.Offset {
		c.At = broker.Point{Offset: next}
	}
	if c.gave = c.At.Offset > from; scanner.Removed() {
		err = v.Lost(ctx, c.Topic, fmt.Sprintf("compaction has removed messages between offsets %d and %d of %s", from, c.At.Offset-1, c))
	}
	return scanner.Err(), err
}

func (f *Feed) restart(ctx context.Context, c *cursor, v Visitor) (trouble, err error) {
	starts, trouble := f.client.OffsetsOf(ctx, broker.Start, broker.Leaders{c.Place: c.leader})
	if trouble != nil {
		return trouble, nil
	}
	c.replaced = starts[c.Place] < c.At.Offset
	if lost := c.Restart(starts[c.Place]); lost != "" {
		return nil, v.Lost(ctx, c.Topic, lost)
	}
	return nil, nil
}
