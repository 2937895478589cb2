package state

import (
	"context"
	"encoding/json"
	"slices"
)

// maxHidden bounds the hidden tables that are stored for a rule.
const maxHidden = 100

// HiddenTable matches a rule's pattern and may have rows, but MySQL does not let the user read it.
// No list of tables shows it, so only a change can tell of it.
type HiddenTable struct {
	// Server is an id.
	Server   string `json:"server,omitempty"`
	Database string `json:"db"`
	Name     string `json:"table"`
}

// Sighting says whether a table is hidden now. One without a Name says that no table of its database is.
type Sighting struct {
	HiddenTable
	Hidden bool
}

// ForgetHidden takes some tables out of [Status.Hidden].
func (r *Rule) ForgetHidden(ctx context.Context, tables []HiddenTable) error {
	return r.update(ctx, func(s *Status) {
		for _, t := range tables {
			s.recordSighting(Sighting{HiddenTable: t})
		}
	})
}

func (s *Status) recordSighting(seen Sighting) {
	if !seen.Hidden {
		s.Hidden = slices.DeleteFunc(s.Hidden, func(t HiddenTable) bool {
			return t.Server == seen.Server && t.Database == seen.Database && (seen.Name == "" || t.Name == seen.Name)
		})
	} else if len(s.Hidden) < maxHidden && !slices.Contains(s.Hidden, seen.HiddenTable) {
		s.Hidden = append(s.Hidden, seen.HiddenTable)
	}
}

func encodeHidden(tables []HiddenTable) string {
	if len(tables) == 0 {
		return ""
	}
	text, _ := json.Marshal(tables) // It has only strings.
	return string(text)
}

func decodeHidden(text string) (tables []HiddenTable) {
	_ = json.Unmarshal([]byte(text), &tables) // The next change to such a table brings it back.
	return tables
}
