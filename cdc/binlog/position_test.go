package binlog

import (
	"math"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc/binlog/internal/dump"
	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
)

func TestPositionOfFormatOneIsReadAndWritten(t *testing.T) {
	for _, stored := range []string{
		`{"version":1,"server":"3e11fa47-71ca-11e1-9e33-c80aa9429562","file":"binlog.000042","offset":1570,"file_created":1767323000,
		  "gtids":"3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5:import:1-2","mark":"2026-01-02T03:04:05.000006Z",
		  "prepared":[{"xid":"0a1b2c3d4e5f60718293a4b5","server":"3e11fa47-71ca-11e1-9e33-c80aa9429562","file":"binlog.000041","offset":200}]}`,
		`{"version":1,"server":"1@db:3306","mariadb":true,"gtids":"0-1-7,3-2-9","mark":"2026-01-02T03:04:05Z"}`,
		`{"version":1,"server":"3e11fa47-71ca-11e1-9e33-c80aa9429562","gtids":"","mark":"2026-01-02T03:04:05Z"}`,
	} {
		p, err := decodePosition([]byte(stored))
		require.NoError(t, err)
		written, err := p.encode()
		require.NoError(t, err)
		assert.JSONEq(t, stored, string(written))
	}
}

func TestPositionThatNamesNoPlaceIsUnreadable(t *testing.T) {
	for _, stored := range []string{
		`null`, `{"version":1,"server":"a"}`, `{"server":"a","file":"binlog.000001"}`, `{"version":1,"server":"a","gtids":"it's"}`,
	} {
		_, err := decodePosition([]byte(stored))
		require.Error(t, err, stored)
		assert.NotErrorIs(t, err, errNewerPosition)
	}
}

func TestPositionWaitsForTheNextFileAfterFourGiB(t *testing.T) {
	var p progress
	tx := &transaction{open: true}
	p.finish(tx, at(1000), 7)
	p.finish(tx, at(math.MaxUint32+500), 7)
	resume, target := p.snapshot()
	assert.Equal(t, at(1000), resume.coordinate())
	assert.Equal(t, at(math.MaxUint32+500), target.At)
	assert.Equal(t, at(math.MaxUint32+500), p.read)

	next := logpos.Coordinate{File: "binlog.000002", Offset: 126}
	p.skip(next, 8)
	resume, _ = p.snapshot()
	assert.Equal(t, position{File: next.File, Offset: next.Offset, Created: 8}, *resume)
}

func TestTransactionWithoutAGTIDStopsGTIDsFromDescribingThePosition(t *testing.T) {
	p := progress{gtids: logpos.NewSet()}
	p.finish(&transaction{open: true}, at(1000), 7)
	resume, target := p.snapshot()
	assert.Nil(t, resume.GTIDs)
	assert.False(t, target.HasGTIDs)
}

func at(offset uint64) logpos.Coordinate {
	return logpos.Coordinate{File: "binlog.000001", Offset: offset}
}

func second(n int) time.Time { return time.Unix(int64(n), 0) }

func TestTransactionWhoseEndWasUnreadableEndsWhereTheNextBegins(t *testing.T) {
	out, err := newBatcher(&position{}, func(logpos.Coordinate) bool { return false })
	require.NoError(t, err)
	reading := translator{server: &server.Server{}, out: out, tx: transaction{open: true}, at: at(1079)}
	next := dump.Event{Header: &replication.EventHeader{EventSize: 79}, Body: &replication.GTIDEvent{}}
	require.NoError(t, reading.begin(t.Context(), next))
	resume, _ := out.progress.snapshot()
	assert.Equal(t, at(1000), resume.coordinate())
}
