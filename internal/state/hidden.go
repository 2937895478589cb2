package state

import (
	"context"
	"encoding/json"
	"slices"
)

// maxHidden bounds the hidden tables that are stored for a rule.
const maxHidden = 100

// HiddenTable matches a rule's pattern and has rows, but MySQL does not let the user read it.
// No list of tables shows it, so only a change to its rows can tell of it.
type HiddenTable struct {
	Server   string `json:"server,omitempty"`
	Database string `json:"db"`
	Name     string `json:"table"`
}

// Hidden says of some tables whether they are hidden now.
type Hidden map[HiddenTable]bool

// SetHidden records which tables are.
func (r *Rule) SetHidden(ctx context.Context, tables Hidden) error {
	return r.update(ctx, func(s *Status) { s.setHidden(tables) })
}

func (s *Status) setHidden(tables Hidden) {
	for table, hidden := range tables {
		if at := slices.Index(s.Hidden, table); !hidden && at >= 0 {
			s.Hidden = slices.Delete(s.Hidden, at, at+1)
		} else if hidden && at < 0 && len(s.Hidden) < maxHidden {
			s.Hidden = append(s.Hidden, table)
		}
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
