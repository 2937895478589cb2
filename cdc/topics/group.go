package topics

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/rebuilder/rebuilder/cdc/internal/broker"
)

const noteVersion = 1

// note is the metadata of a committed offset. The one that was saved last speaks for the group. Times are in Unix milliseconds.
type note struct {
	Version int `json:"rebuilder"`
	// Timestamp is that of the message before the offset.
	Timestamp int64 `json:"timestamp,omitempty"`
	expiry
	Saved int64 `json:"saved"`
	// Turn tells the notes of one reader's turn from others. It has written them for so many Partitions.
	Turn       int64 `json:"turn"`
	Partitions int   `json:"partitions"`
	Slot       int   `json:"slot,omitempty"`

	// Began is when the group was new, and Mark the last mark, both by MySQL's clock.
	Began  int64  `json:"began"`
	Mark   int64  `json:"mark"`
	Proven bool   `json:"proven,omitempty"`
	Server string `json:"server"`
	Fence  string `json:"fence,omitempty"`
}

// position is how far a reader has got.
type position struct {
	note
	points map[broker.Place]broker.Point
	starts starts
}

// stored is what a group holds. Its note is zero if no offset has one.
type stored struct {
	position
	// vanished says that some offsets which were saved with the note are gone.
	vanished bool
}

// group is a consumer group that has no members, and only keeps offsets. A lock in MySQL chooses its reader.
type group struct {
	client *broker.Client
	name   string
}

func (g group) load(ctx context.Context) (s stored, err error) {
	commits, err := g.client.AllCommitted(ctx, g.name)
	if err != nil {
		return s, err
	}
	s.points, s.starts = map[broker.Place]broker.Point{}, starts{}
	turns := map[int64]int{}
	for p, commit := range commits {
		var n note
		err := json.Unmarshal([]byte(commit.Metadata), &n)
		if n.Version > noteVersion {
			return s, broker.Permanent(fmt.Errorf("the offsets of group %s were saved by a newer release (format %d, and this one reads up to %d): upgrade this reader",
				g.name, n.Version, noteVersion))
		}
		if err != nil || n.Version != noteVersion { // Another tool has set the offset.
			n = note{}
		}
		if commit.Offset == 0 {
			n.Timestamp = 0
		}
		s.points[p], s.starts[p] = broker.Point{Offset: commit.Offset, Timestamp: n.Timestamp}, n.expiry
		if turns[n.Turn]++; n.Saved > s.Saved {
			s.note = n
		}
	}
	s.vanished = turns[s.Turn] < s.Partitions
	return s, nil
}

// LoadPosition lets the lock see which slot the group's reader has, and whether it is alive.
func (g group) LoadPosition(ctx context.Context) ([]byte, error) {
	s, err := g.load(ctx)
	if err != nil || s.Version == 0 {
		return nil, err
	}
	return fmt.Appendf(nil, `{"slot":%d,"saved":%d}`, s.Slot, s.Saved), nil
}

// save commits the points that differ from those of last, and in any case the first.
func (g group) save(ctx context.Context, p position, last position) error {
	commits := map[broker.Place]broker.Commit{}
	var first broker.Place
	for place := range p.points {
		if first.Topic == "" || place.Compare(first) < 0 {
			first = place
		}
	}
	for place, point := range p.points {
		if was, ok := last.points[place]; !ok || was != point || last.starts[place] != p.starts[place] || place == first {
			p.Timestamp, p.expiry = point.Timestamp, p.starts[place]
			text, _ := json.Marshal(p.note) // It cannot fail for this type.
			commits[place] = broker.Commit{Offset: point.Offset, Metadata: string(text)}
		}
	}
	if len(commits) == 0 {
		return nil
	}
	return g.client.Commit(ctx, g.name, commits)
}

func millis(ms int64) time.Time { return time.UnixMilli(ms).UTC() }
