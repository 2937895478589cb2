package logpos

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzParse checks that a coordinate reads back as it is written, and that order is never claimed both ways.
func FuzzParse(f *testing.F) {
	f.Add("binlog.000042:157", "binlog.1000000:4")
	f.Add("C:\\my.bin.7:18446744073709551615", "other.7:0")
	f.Add("binlog.1:9", "binlog.01:4")
	f.Add(":", "binlog:4")
	f.Fuzz(func(t *testing.T, first, second string) {
		a, err := Parse(first)
		if err != nil {
			require.Zero(t, a)
			return
		}
		again, err := Parse(a.String())
		require.NoError(t, err)
		require.Equal(t, a, again)
		if b, err := Parse(second); err == nil {
			require.False(t, a.Before(b) && (b.Before(a) || a.Reached(b)))
			require.True(t, !a.Before(b) || b.Reached(a))
		}
	})
}

// FuzzParseSet checks that a set reads back as it is written, in text that needs no escaping in SQL.
func FuzzParseSet(f *testing.F) {
	f.Add("3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5:7:import:1-2,\n4e11fa47-71ca-11e1-9e33-c80aa9429562:9", false)
	f.Add("3e11fa47-71ca-11e1-9e33-c80aa9429562:it's:1", false)
	f.Add("0-1-7,3-2-9", true)
	f.Add("", true)
	f.Add("0-0-0", true)
	f.Add("0-1-0,3-2-9", true)
	f.Add("3e11fa47-71ca-11e1-9e33-c80aa9429562:9223372036854775807", false)
	f.Add("3e11fa47-71ca-11e1-9e33-c80aa9429562:1-9223372036854775807:5", false)
	f.Add("3e11fa47-71ca-11e1-9e33-c80aa9429562:0", false)
	f.Add("3e11fa47-71ca-11e1-9e33-c80aa9429562:5-4", false)
	f.Add("3e11fa47-71ca-11e1-9e33-c80aa9429562:tag", false)
	f.Add("3e11fa47-71ca-11e1-9e33-c80aa9429562", false)
	f.Fuzz(func(t *testing.T, text string, mariaDB bool) {
		set, err := ParseSet(text, mariaDB)
		if err != nil {
			return
		}
		require.Regexp(t, `^[\w:,-]*$`, set.String())
		again, err := ParseSet(set.String(), mariaDB)
		require.NoError(t, err, set.String())
		require.Equal(t, set.String(), again.String())
		require.True(t, again.Contains(set) && set.Contains(again), set.String())
	})
}
