package state

import (
	"strconv"
	"time"
)

// formatVersion is the field "v" of every hash in this package.
const formatVersion = 1

// fields are those of a hash. The stored form of a time is Unix milliseconds, and of the zero time 0.
type fields map[string]string

func (f fields) number(name string) int64 {
	n, _ := strconv.ParseInt(f[name], 10, 64)
	return n
}

func (f fields) time(name string) time.Time { return parseMillis(f[name]) }

// set stores a value unless it is the one that a missing field reads as.
func (f fields) set(name, value string) {
	if value != "" && value != "0" {
		f[name] = value
	}
}

func millis(t time.Time) string {
	if t.IsZero() {
		return "0"
	}
	return strconv.FormatInt(t.UnixMilli(), 10)
}

func parseMillis(text string) time.Time {
	if ms, _ := strconv.ParseInt(text, 10, 64); ms > 0 {
		return time.UnixMilli(ms)
	}
	return time.Time{}
}
