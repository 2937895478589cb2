package state

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// Fingerprint tells versions of a rule apart. Workers of every release compare it.
type Fingerprint struct {
	// Values changes when what is stored would differ.
	Values string `json:"values"`
	// Identity changes with Values, and with whatever else workers must agree on.
	Identity string `json:"identity"`
}

// Meaning describes a rule whatever way it is written. Each part is a hash.
type Meaning struct {
	// Values covers what is stored, and Templates, in order, under which keys.
	Values    string   `json:"values"`
	Templates []string `json:"templates"`
	// Rest covers whatever else workers must agree on.
	Rest string `json:"rest"`
}

// String returns a hash of all parts.
func (m Meaning) String() string {
	return derive(append([]string{m.Values, m.Rest}, m.Templates...)...)
}

// Means reports whether the current version of the rule has a Fingerprint's Identity, or a [Meaning] with this text.
func (s *Status) Means(identity, meaning string) bool {
	return s.Fingerprint.Identity == identity || s.meaning.Of == s.Fingerprint && s.meaning.String() == meaning
}

// Version is a rule as one process has it. Where an edit has not changed its Meaning, the process
// goes on under the stored fingerprint, in place of that of its Text, so that no worker sees a change.
type Version struct {
	Text    Fingerprint
	Meaning Meaning
	// Servers has the ids of those that its watermark waits for. Both Text and Meaning cover them.
	Servers []string
	// Databases has, by id, the one in which each looks for a table that is named without any.
	Databases map[string]string
}

// storedMeaning is that of the rule's current version.
type storedMeaning struct {
	Meaning
	// Of is the fingerprint that it was stored with. An earlier release changes that and leaves this.
	Of Fingerprint `json:"of"`
	// Text is the [Fingerprint.Values] of the text that was registered last.
	Text string `json:"text"`
	// Grown is when a template was last added, by MySQL's clock.
	Grown time.Time `json:"grown,omitzero"`
}

func decodeMeaning(text string) (m storedMeaning) {
	if text != "" && json.Unmarshal([]byte(text), &m) != nil {
		return storedMeaning{}
	}
	return m
}

func (m storedMeaning) encode() string {
	if m.Of == (Fingerprint{}) {
		return ""
	}
	text, _ := json.Marshal(m) // It cannot fail for this type.
	return string(text)
}

// hasValuesOf reports whether the stored meaning is known, and gives the values that v does.
func (s *Status) hasValuesOf(v Version) bool {
	m := s.meaning
	return m.Values != "" && m.Of == s.Fingerprint && (m.Values == v.Meaning.Values || m.Text == v.Text.Values)
}

// HasRun reports whether the current version of the rule has the keys and values of v.
func (s *Status) HasRun(v Version) bool {
	if s.hasValuesOf(v) {
		return slices.Equal(s.meaning.Templates, v.Meaning.Templates)
	}
	return s.Registered && s.Fingerprint.Values == v.Text.Values
}

// Is reports whether the current version of the rule is v, however that is written.
func (s *Status) Is(v Version) bool {
	return s.Registered && s.Fingerprint.Identity == v.Text.Identity || s.hasValuesOf(v) && s.HasRun(v) && s.meaning.Rest == v.Meaning.Rest
}

// Gains reports whether v only adds templates to the current version of the rule.
func (s *Status) Gains(v Version) bool {
	_, meaning := s.fingerprintFor(v, s.ReadAt)
	return !s.Is(v) && !meaning.Grown.IsZero()
}

// fingerprintFor returns the one under which v is to be registered, and the meaning to store with it. The time is MySQL's.
func (s *Status) fingerprintFor(v Version, now time.Time) (Fingerprint, storedMeaning) {
	old, next := s.meaning, storedMeaning{Meaning: v.Meaning, Text: v.Text.Values}
	if !s.hasValuesOf(v) {
		return v.Text, next
	}
	if old.Text = next.Text; s.Is(v) {
		return s.Fingerprint, old
	}
	lacksOne := slices.ContainsFunc(old.Templates, func(t string) bool { return !slices.Contains(next.Templates, t) })
	sameText := v.Text.Values == s.Fingerprint.Values
	if !lacksOne && len(next.Templates) > len(old.Templates) {
		next.Grown = now
	}
	switch {
	case lacksOne && sameText: // It is the text from before a template was added. Workers that have that must see a change.
		return Fingerprint{derive(v.Text.Values), derive(v.Text.Identity)}, next
	case lacksOne, sameText:
		return v.Text, next
	}
	return Fingerprint{s.Fingerprint.Values, derive(s.Fingerprint.Values, next.Rest, fmt.Sprint(next.Templates))}, next
}

func derive(parts ...string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}
