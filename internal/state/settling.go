package state

import (
	"strings"
	"time"
)

// settling delays the watermark of a rule with lookups, which see the rows of their own time:
//
//  1. A brand is renamed.
//  2. A product moves to another brand.
//  3. The lookup for 1 runs, and no longer finds that product.
//
// The product's key is older than 1 until 2 is applied, perhaps by another worker. So a time
// counts only once the rule has also reached the moment at which it first did.
type settling struct {
	on bool
	// settled counts. next was reached at reachedAt, by Redis's clock.
	settled, next, reachedAt time.Time
}

// follow starts or ends the delay. It takes back nothing that has been promised, also by a release that knows no delay.
func (d *settling) follow(looksUp bool, watermark time.Time) {
	if looksUp != d.on {
		*d = settling{on: looksUp}
	}
	d.settled = later(d.settled, watermark)
}

// advance returns the watermark of a rule that has reached a time.
func (d *settling) advance(reached, now time.Time) time.Time {
	if !d.on {
		return reached
	}
	d.settled, d.next = earlier(d.settled, reached), earlier(d.next, reached)
	if reached.After(d.reachedAt) {
		d.settled = later(d.settled, d.next)
	}
	if !d.next.After(d.settled) && reached.After(d.settled) {
		d.next, d.reachedAt = reached, now
	}
	return d.settled
}

func (d settling) encode() string {
	if !d.on {
		return ""
	}
	return millis(d.settled) + " " + millis(d.next) + " " + millis(d.reachedAt)
}

func decodeSettling(text string) settling {
	times := strings.Fields(text)
	if len(times) < 3 {
		return settling{}
	}
	return settling{true, parseMillis(times[0]), parseMillis(times[1]), parseMillis(times[2])}
}
