package sim

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
)

// subscriber is a cache inside an application, at its most eager: it copies whatever Redis shows, and keeps that until a message drops it.
// Messages reach it at once, so the promise must hold for its copies too.
type subscriber map[cell]string

// read returns its copy of a cell, which it takes from Redis if it has none.
func (s subscriber) read(w *world, c cell) (version string, cached bool) {
	if version, cached = s[c]; !cached {
		if version, cached = w.shown(c); cached {
			s[c] = version
		}
	}
	return version, cached
}

func (s subscriber) receive(text string) {
	var message struct {
		Rule           string
		Keys, Patterns []string
		All            bool
	}
	if err := json.Unmarshal([]byte(text), &message); err != nil {
		panic(err)
	}
	maps.DeleteFunc(s, func(c cell, _ string) bool {
		matches := func(pattern string) bool { matched, _ := path.Match(pattern, c.key); return matched }
		return c.rule.Name == message.Rule && (message.All || slices.Contains(message.Keys, c.key) || slices.ContainsFunc(message.Patterns, matches))
	})
}
