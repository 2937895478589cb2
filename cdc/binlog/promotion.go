package binlog

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc/internal/server"
)

// promotion notices that the replica being read has been promoted, or given another source. That is a failover too:
// its former source may have had commits that never arrived. It does no I/O.
type promotion struct {
	policy OnFailover
	// sources are the servers that the replica was last seen to replicate from.
	sources []string
	// keptUp is when it last did so with no doubt, and looked when it was last looked at.
	keptUp, looked time.Time
	// silent says that a source fell silent right after that, and unapplied that the replica has not applied all that came from one.
	silent, unapplied bool
}

// look takes the channels of the server with an id, which were read within some time from now.
// It returns a [gapError] if a source is gone, and may have taken commits along.
func (p *promotion) look(now time.Time, took time.Duration, id string, channels []server.Channel, doubted bool) error {
	recent := now.Add(took).Sub(p.keptUp) < longestLapse
	p.silent = p.silent && now.Add(took).Sub(p.looked) < longestLapse // The source may have come back unseen.
	if p.looked = now; doubted {                                      // A channel may not show its source until it has connected.
		for _, c := range channels {
			if slices.Contains(p.sources, c.Source) {
				p.silent, p.unapplied = p.silent || recent && c.Connecting, !c.Applied.Reached(c.Received)
			}
		}
		return nil
	}
	id, _, _ = strings.Cut(id, "@") // A MariaDB's channel has only its source's server_id.
	var sources []string
	for _, c := range channels {
		sources = append(sources, c.Source)
	}
	lossless := p.policy == FailoverKeep || p.policy != FailoverSweep && (recent || p.silent) && !p.unapplied
	for _, former := range p.sources {
		if !lossless && former != id && !slices.Contains(sources, former) {
			return gapError(fmt.Sprintf("the server no longer replicates from server %s, and may lack its last transactions; see mysql.on_failover", former))
		}
	}
	*p = promotion{policy: p.policy, sources: sources, keptUp: now, looked: now}
	return nil
}
