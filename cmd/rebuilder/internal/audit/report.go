package audit

// Report is the outcome of an audit. Its JSON form is documented, and all its text is safe to print.
type Report struct {
	// OK says that no finding is a [Problem].
	OK      bool  `json:"ok"`
	Masters int   `json:"masters"`
	Keys    int64 `json:"keys"`
	// Bytes is Redis's estimate, and 0 if it gives none.
	Bytes    int64     `json:"bytes"`
	Findings []Finding `json:"findings"`
	Skipped  []Skip    `json:"skipped"`
	// Groups has the largest first.
	Groups []Group `json:"groups"`
	Expiry []Bin   `json:"expiry"`
}

// Check names a kind of finding.
type Check string

// The checks.
const (
	BigKeys        Check = "bigkeys"
	BigKeysWithTTL Check = "bigkeys_with_ttl"
	NoTTL          Check = "no_ttl"
	ExpireTogether Check = "expire_together"
	SlowCommands   Check = "slow_commands"
	OddNames       Check = "odd_names"
	LongNames      Check = "long_names"
	StrayNames     Check = "stray_names"
	TinyStrings    Check = "tiny_strings"
	FieldsAsKeys   Check = "fields_as_keys"
	LooseEncoding  Check = "loose_encoding"
)

// Severity says whether a finding is something wrong.
type Severity string

// The severities.
const (
	Problem Severity = "problem"
	Advice  Severity = "advice"
)

// Finding is what one check found.
type Finding struct {
	Check    Check    `json:"check"`
	Severity Severity `json:"severity"`
	Title    string   `json:"title"`
	Advice   string   `json:"advice"`
	// Cases has the highest count first.
	Cases []Case `json:"cases"`
}

// Case is a finding within one group of keys, or for one command.
type Case struct {
	Subject
	// Command is set for [SlowCommands], where Count is of calls and not of keys.
	Command string `json:"command,omitempty"`
	Count   int64  `json:"count"`
	// Example is a key: the worst, where one can be worse than another.
	Example string `json:"example,omitempty"`
	Detail  string `json:"detail,omitempty"`
}

// Subject names a group of keys, by the rule that owns them or else by their pattern.
type Subject struct {
	Rule    string `json:"rule,omitempty"`
	Pattern string `json:"pattern,omitempty"`
	// KeyEncoding is java for a pattern of Java keys.
	KeyEncoding string `json:"key_encoding,omitempty"`
}

// Group sums up the keys of a rule or a pattern.
type Group struct {
	Subject
	Keys       int64            `json:"keys"`
	Bytes      int64            `json:"bytes"`
	WithoutTTL int64            `json:"without_ttl"`
	Types      map[string]int64 `json:"types"`
}

// Bin counts the keys that expire within this many seconds of the audit's
// start, and later than those of the bin before. The last has no limit.
type Bin struct {
	WithinSeconds int64 `json:"within_seconds,omitempty"`
	Keys          int64 `json:"keys"`
}

// Skip says what could not be looked at, and which checks are incomplete for it.
type Skip struct {
	Reason string  `json:"reason"`
	Checks []Check `json:"checks"`
}
