// Package loadcall has the request that a worker sends to an application's loader. docs/loader.md describes the call.
package loadcall

const (
	// Version is that of the request's format.
	Version = 1
	// MaxKeys is the most keys in one request.
	MaxKeys = 100
)

// Request asks for the values of some of a rule's keys.
type Request struct {
	Version int    `json:"version"`
	Rule    string `json:"rule"`
	Keys    []Key  `json:"keys"`
}

// Key is a key's text, before its encoding, with the values of its template's columns.
type Key struct {
	Key     string            `json:"key"`
	Columns map[string]string `json:"columns"`
}
