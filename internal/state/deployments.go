package state

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/internal/keyspace"
	"github.com/rebuilder/rebuilder/internal/schema"
)

const (
	// deploymentsKey is shared by all deployments in a Redis. No deployment's name is empty.
	deploymentsKey = keyspace.OwnPrefix + ":deployments"
	// Lapse is how long after its last announcement a deployment counts as dead.
	Lapse = 5 * time.Second
	// forgetAfter is how long a dead deployment stays listed.
	forgetAfter = 90 * 24 * time.Hour
)

// Deployment is what the workers of one name and one MySQL tell the others that use their Redis.
type Deployment struct {
	Name  string          `json:"name"`
	MySQL schema.Identity `json:"mysql"`
	// Templates are those of all its rules.
	Templates []Template `json:"templates,omitempty"`
	// Rules has the Unix milliseconds at which a worker last announced each. An announcement fills them in. Older releases list none.
	Rules map[string]int64 `json:"rules,omitempty"`
	// LeftOut has the same for the last announcement that lacked each of those.
	LeftOut map[string]int64 `json:"left_out,omitempty"`

	// Live says that it was announced within the last [Lapse].
	Live bool `json:"-"`
	id   string
	seen time.Time
}

// Template is one whose keys a deployment loads or deletes.
type Template struct {
	Text string `json:"text"`
	// Rebuild is its rule's mode, and Values that part of the rule's fingerprint.
	Rebuild string `json:"rebuild"`
	Values  string `json:"values"`
	// Expression is a regular expression for its keys.
	Expression string `json:"expression"`
}

// Is reports whether two are the same deployment.
func (d Deployment) Is(other Deployment) bool { return d.Name == other.Name && d.MySQL.Is(other.MySQL) }

func decodeDeployments(f fields, now time.Time) (all []Deployment) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		var d Deployment
		if id, ok := strings.CutPrefix(name, "is:"); ok && json.Unmarshal([]byte(f[name]), &d) == nil {
			d.id, d.seen = id, f.time("seen:"+id)
			d.Live = now.Sub(d.seen) < Lapse
			all = append(all, d)
		}
	}
	return all
}

// Deployments lists those that have used this Redis. It writes nothing.
func (s *Store) Deployments(ctx context.Context) (all []Deployment, err error) {
	err = swapOne(ctx, s.rdb, deploymentsKey, func(f fields, now time.Time) (patch, error) {
		all = decodeDeployments(f, now)
		return patch{}, nil
	})
	return all, err
}

// Announcement is a change to the list of deployments.
type Announcement struct {
	// Own is listed, as live unless Dead is set. Nil lists nothing.
	Own  *Deployment
	Dead bool
	// Forget are taken off the list, unless they have been announced again since they were read.
	Forget []Deployment
}

// Announce changes the list in one step, as decide says from what is listed. It may call decide more than once.
func (s *Store) Announce(ctx context.Context, decide func(listed []Deployment) Announcement) error {
	err := swapOne(ctx, s.rdb, deploymentsKey, func(f fields, now time.Time) (patch, error) {
		listed, after := decodeDeployments(f, now), maps.Clone(f)
		a := decide(listed)
		for _, d := range listed {
			if now.Sub(d.seen) > forgetAfter || slices.ContainsFunc(a.Forget, func(old Deployment) bool { return old.id == d.id && old.seen.Equal(d.seen) }) {
				delete(after, "is:"+d.id)
				delete(after, "seen:"+d.id)
			}
		}
		if a.Own != nil {
			a.list(after, listed, now)
		}
		return patch{before: f, after: after}, nil
	})
	if err == nil {
		_ = s.rdb.Touch(ctx, deploymentsKey).Err() // Only a hint to the eviction policy; see Poll.
	}
	return err
}

func (a Announcement) list(f fields, listed []Deployment, now time.Time) {
	own := *a.Own
	own.id = fmt.Sprintf("%s:%.8x", own.Name, sha256.Sum256(fmt.Append(nil, own.MySQL)))
	var last Deployment
	for _, d := range listed {
		if d.Is(own) {
			delete(f, "is:"+d.id)
			delete(f, "seen:"+d.id)
			own.id, own.MySQL, last = d.id, d.MySQL.Then(own.MySQL), d
		}
	}
	if a.Dead {
		now = now.Add(-Lapse)
	}
	own.Rules, own.LeftOut = stampRules(own.Rules, last, now)
	text, _ := json.Marshal(own) // It cannot fail for this type.
	f["v"], f["is:"+own.id], f["seen:"+own.id] = strconv.Itoa(formatVersion), string(text), millis(now)
}
