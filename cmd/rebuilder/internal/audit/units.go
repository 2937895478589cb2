package audit

import (
	"fmt"
	"strings"
	"time"
)

func byteSize(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, units := float64(n)/1024, "KMGT"
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return fmt.Sprintf("%s %ciB", strings.TrimSuffix(fmt.Sprintf("%.1f", size), ".0"), units[0])
}

// span writes seconds as, say, 2d3h or 59m44s.
func span(seconds int64) string {
	var b strings.Builder
	left := time.Duration(seconds) * time.Second
	for i, unit := range []time.Duration{day, time.Hour, time.Minute, time.Second} {
		if left >= unit {
			fmt.Fprintf(&b, "%d%c", left/unit, "dhms"[i])
			left %= unit
		}
	}
	return b.String()
}
