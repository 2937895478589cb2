// Package keyspace names rebuilder's own Redis keys, places keys in cluster
// slots, and scans the keys of every master.
package keyspace

// The beginnings of every key that rebuilder keeps for itself.
const (
	OwnPrefix  = "rebuilder:"
	LockPrefix = "mutex:key:"
)

// WatermarkField is the field of a rule's state that holds its watermark, in
// Unix milliseconds. It is missing while the watermark is unknown.
const WatermarkField = "watermark"

// Prefix begins the keys of the deployment with this name.
func Prefix(name string) string { return OwnPrefix + name + ":" }

// RuleState names the hash that holds a rule's state.
func RuleState(name, rule string) string { return Prefix(name) + "rule:" + rule }
