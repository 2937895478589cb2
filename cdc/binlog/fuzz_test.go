package binlog

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzDecodePosition checks that a stored position is refused, or else names a place and can be saved and read again.
func FuzzDecodePosition(f *testing.F) {
	f.Add(`{"version":1,"server":"s","file":"binlog.000042","offset":1570,"file_created":1767323000,"mark":"2026-01-02T03:04:05.000006+01:00",` +
		`"gtids":"3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5:import:1-2","prepared":[{"xid":"0a","server":"s","file":"binlog.000041","offset":200}]}`)
	f.Add(`{"version":1,"server":"1@db:3306","mariadb":true,"gtids":"0-1-7,3-2-9"}`)
	f.Add(`{"version":1,"server":"s","file":"f","mark":"9999-12-31T23:59:59-01:00"}`)
	f.Add(`{"version":2,"gtids":{}}`)
	f.Fuzz(func(t *testing.T, stored string) {
		p, err := decodePosition([]byte(stored))
		if err != nil {
			return
		}
		gtids, hasGTIDs := p.gtids()
		require.True(t, p.Server != "" && (p.File != "" || hasGTIDs))
		require.NotRegexp(t, `['\\]`, gtids, "the GTIDs go into SQL")
		written, err := p.encode()
		require.NoError(t, err)
		again, err := decodePosition(written)
		require.NoError(t, err)
		rewritten, err := again.encode()
		require.NoError(t, err)
		require.Equal(t, string(written), string(rewritten))
	})
}
