package state

import (
	"encoding/json"
	"maps"
	"slices"
)

const (
	serverJoined = "a server has joined the rule"
	serverLeft   = "a server, or its database, has left the rule"
)

// servers are those whose marks make the watermark of a rule's current version.
type servers struct {
	IDs []string `json:"ids"`
	// Databases has [Version.Databases].
	Databases map[string]string `json:"databases,omitempty"`
	// Of is the [Fingerprint.Identity] that they were stored with. An earlier release, which has one server, changes that and leaves this.
	Of string `json:"of"`
	// Joined lists those that the version before lacked, and Left says that it had one more, or another database on one.
	Joined []string `json:"joined,omitempty"`
	Left   bool     `json:"left,omitempty"`
}

// orOnly returns some ids or, if there are none, that of a deployment's only server.
func orOnly(ids []string) []string {
	if len(ids) == 0 {
		return []string{""}
	}
	return ids
}

func decodeServers(text, identity string) (stored servers) {
	if text == "" || json.Unmarshal([]byte(text), &stored) != nil || stored.Of != identity {
		stored = servers{}
	}
	stored.IDs = orOnly(stored.IDs)
	return stored
}

func (v servers) encode(identity string) string {
	if slices.Equal(orOnly(v.IDs), orOnly(nil)) && len(v.Joined) == 0 && !v.Left {
		return ""
	}
	v.Of = identity
	text, _ := json.Marshal(v) // It cannot fail for this type.
	return string(text)
}

// setServers is told those of a version that becomes the current one.
func (s *Status) setServers(v Version) {
	next := servers{IDs: orOnly(v.Servers), Databases: v.Databases}
	if s.Registered {
		next.Left = slices.ContainsFunc(s.servers.IDs, func(id string) bool {
			had, known := s.servers.Databases[id]
			return !slices.Contains(next.IDs, id) || known && had != next.Databases[id]
		})
		next.Joined = slices.DeleteFunc(slices.Clone(next.IDs), func(id string) bool { return slices.Contains(s.servers.IDs, id) })
	}
	maps.DeleteFunc(s.streams, func(id string, _ *stream) bool {
		return !slices.Contains(next.IDs, id) || slices.Contains(next.Joined, id)
	})
	for _, id := range s.servers.Joined { // The version before may not have looked at them yet.
		if slices.Contains(next.IDs, id) && (s.Jobs[Join].Pending() || s.ActiveOn(id).IsZero()) {
			next.Joined = append(next.Joined, id)
		}
	}
	s.servers = next
	s.askForServers()
}

// askForServers asks for what makes up for the work of the version before, where that had other servers.
func (s *Status) askForServers() {
	if s.servers.Left {
		s.ask(Sweep, serverLeft, unknown)
	}
	if len(s.servers.Joined) > 0 {
		s.ask(Join, serverJoined, unknown)
	}
}

// HasServerBeside reports whether the current version of the rule has a server that v lacks.
func (s Status) HasServerBeside(v Version) bool {
	return s.Registered && slices.ContainsFunc(s.servers.IDs, func(id string) bool { return !slices.Contains(orOnly(v.Servers), id) })
}

// Joined returns the ids of the servers that a Join is for.
func (s Status) Joined() []string { return s.servers.Joined }
