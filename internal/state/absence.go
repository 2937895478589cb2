package state

import (
	"context"
	"slices"
	"time"

	"github.com/rebuilder/rebuilder/internal/outage"
)

// A worker without a rule acknowledges changes that the rule then never gets. The times of the marks show that only
// if it took a mark that moved on. But it announces itself before it takes any change, and that is remembered.

// stampRules returns [Deployment.Rules] and [Deployment.LeftOut] for an announcement. It keeps the rules that another worker has announced lately.
func stampRules(own map[string]int64, last Deployment, now time.Time) (rules, leftOut map[string]int64) {
	rules, leftOut = map[string]int64{}, map[string]int64{}
	for rule, at := range last.Rules {
		if _, has := own[rule]; !has && now.Sub(time.UnixMilli(at)) < Lapse {
			rules[rule], leftOut[rule] = at, now.UnixMilli()
		}
	}
	latest := last.announcedAt()
	for rule := range own {
		rules[rule] = now.UnixMilli()
		if at := last.leftOutAt(rule, latest); at > 0 {
			leftOut[rule] = at
		}
	}
	return rules, leftOut
}

// announcedAt is in Unix milliseconds. It is zero for a release that lists no rules.
func (d Deployment) announcedAt() (latest int64) {
	for _, at := range d.Rules {
		latest = max(latest, at)
	}
	return latest
}

// leftOutAt also sees an announcement that did not fill in LeftOut, if that was the latest.
func (d Deployment) leftOutAt(rule string, latest int64) int64 {
	if d.Rules[rule] < latest {
		return latest
	}
	return d.LeftOut[rule]
}

// absences tells when workers have run without a rule.
type absences struct {
	listed []Deployment
	// unknown says that the master which would tell is down.
	unknown bool
}

// readAbsences asks Redis only if a mark is resumed.
func (s *Store) readAbsences(ctx context.Context, reports []Report) (absences, error) {
	if !slices.ContainsFunc(reports, func(r Report) bool { return slices.ContainsFunc(r.Marks, func(m Mark) bool { return m.Resumed }) }) {
		return absences{}, nil
	}
	listed, err := s.ownEntries(ctx)
	if outage.IsTrouble(err) {
		return absences{unknown: true}, nil
	}
	return absences{listed: listed}, err
}

// since reports whether a worker may have run without a rule after a time by MySQL's clock.
// A worker counts as running for a [Lapse] after its announcement, which also allows for Redis's clock.
func (a absences) since(rule string, mark time.Time) bool {
	return a.unknown || slices.ContainsFunc(a.listed, func(d Deployment) bool {
		at := d.leftOutAt(rule, d.announcedAt())
		return at > 0 && time.UnixMilli(at).Add(Lapse).After(mark)
	})
}

func (s *Status) lastMarkOf(p Partition) time.Time {
	if from := s.streams[p.Server]; from != nil {
		return from.marks[p.Number].time
	}
	return unknown
}
