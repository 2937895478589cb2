package spelling

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-faster/jx"

	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
)

func (r *reading) enum() {
	n, err := strconv.Atoi(r.text)
	switch {
	case r.Format != envelope.Canal || err != nil: // Other tools that write Canal's format give the label.
		if at := r.findLabel(r.text); r.quoted && at >= 0 {
			r.add(r.Labels[at])
		} else if r.text == "" {
			r.add("")
		}
	case n == 0:
		r.add("")
	case n > 0 && n <= len(r.Labels):
		r.add(r.Labels[n-1])
	}
}

var labelUnescaper = strings.NewReplacer(`''`, `'`, `\\`, `\`, `\,`, `,`)

// findLabel finds one as it is, or with the escapes that producers keep from the table's definition. It returns -1 for none, and for two.
func (c *Column) findLabel(text string) int {
	at := slices.Index(c.Labels, text)
	if !strings.ContainsAny(text, `'\`) {
		return at
	}
	unescaped := slices.Index(c.Labels, labelUnescaper.Replace(text))
	if at >= 0 && unescaped >= 0 && at != unescaped {
		return -1
	}
	return max(at, unescaped)
}

func (r *reading) set() {
	mask, err := strconv.ParseUint(r.text, 10, 64)
	if r.Format != envelope.Canal || err != nil {
		var ok bool
		if mask, ok = r.maskOfLabels(); !ok {
			return
		}
	}
	var text []byte
	for i, label := range r.Labels {
		if mask&(1<<i) == 0 {
			continue
		}
		if len(text) > 0 {
			text = append(text, ',')
		}
		text = append(text, label...)
	}
	if mask>>len(r.Labels) == 0 {
		r.add(string(text))
	}
}

func (r *reading) maskOfLabels() (mask uint64, ok bool) {
	var members []string
	if r.quoted {
		members = strings.Split(r.text, ",")
	} else if jx.DecodeStr(r.text).Arr(func(j *jx.Decoder) error {
		member, err := j.Str()
		members = append(members, member)
		return err
	}) != nil {
		return 0, false
	}
	for _, member := range members {
		if at := r.findLabel(member); at >= 0 {
			mask |= 1 << at
		} else if member != "" {
			return 0, false
		}
	}
	return mask, !r.quoted || !slices.Contains(r.Labels, "") // Joined, an empty label may not show.
}
