package state

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
)

// Swept is the origin of the last change that asked for a sweep. That change had been fenced, so the sweep also makes every earlier one right.
type Swept struct {
	Server string `json:"server"`
	File   string `json:"file"`
	Offset uint64 `json:"offset"`
	// Time keeps a binlog that has begun again from passing for the old one. It alone places a gap, which has no file.
	Time time.Time `json:"time"`
}

// Covers reports whether a change is known to be no later than s.
func (s Swept) Covers(o cdc.Origin) bool {
	return s.Server != "" && o.Server == s.Server && !o.Time.After(s.Time) &&
		cmp.Or(cmp.Compare(o.File, s.File), cmp.Compare(o.Offset, s.Offset)) <= 0
}

// Swept covers nothing while a sweep is pending. That holds the watermark only
// where it was asked for, which may be past the changes that a catch-up stands for.
func (s Status) Swept() Swept {
	if s.Jobs[Sweep].Pending() {
		return Swept{}
	}
	return decodeSwept(s.swept)
}

func decodeSwept(text string) (swept Swept) {
	if json.Unmarshal([]byte(text), &swept) != nil {
		return Swept{}
	}
	return swept
}

func (s *Status) noteSwept(after cdc.Origin) {
	// On MariaDB a client can set the time of its changes. One from the future would cover a binlog that begins again.
	if after.Server == "" || after.Time.Sub(s.ReadAt) > time.Minute {
		return
	}
	if last := decodeSwept(s.swept); last.Covers(after) || last.Server == after.Server && after.Time.Before(last.Time) {
		return
	}
	if text, err := json.Marshal(Swept{after.Server, after.File, after.Offset, after.Time}); err == nil {
		s.swept = string(text)
	}
}
