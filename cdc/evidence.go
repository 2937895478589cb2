package cdc

// Evidence names something that must be known before a watermark may move.
type Evidence string

// The evidence that a watermark needs. A source vouches for the first four in its marks, and the workers for the rest.
const (
	// Applied says that the server being read, if it is a replica, has applied what its source has committed.
	Applied Evidence = "applied"
	// Logged says that the server's log holds everything that the server has committed.
	Logged Evidence = "logged"
	// Fenced says that every replica that applications read from shows the changes.
	Fenced Evidence = "fenced"
	// Heard says that heartbeats come through the topics of another producer, and so show how far it has got.
	Heard Evidence = "heard"
	// Published says that the source delivers every table and column that the rule needs.
	Published Evidence = "published"
	// Agreed says that all workers have the same version of the rule.
	Agreed Evidence = "agreed"
	// Intact says that Redis has the rule's state, and every write that was made for it.
	Intact Evidence = "intact"
)

// AllEvidence lists every kind of evidence.
func AllEvidence() []Evidence {
	return []Evidence{Applied, Logged, Fenced, Heard, Published, Agreed, Intact}
}

// Doubt says that a piece of evidence is missing. Its texts are for an operator, and hold no row data.
type Doubt struct {
	Missing Evidence `json:"missing"`
	Problem string   `json:"problem"`
	Fix     string   `json:"fix"`
}
