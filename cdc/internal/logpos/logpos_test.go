package logpos

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOffsetsGoOnPastFourGiB(t *testing.T) {
	c := Coordinate{File: "binlog.000001", Offset: FirstOffset}
	for want := uint64(FirstOffset); want < 10<<30; want += 900 << 20 {
		c.Advance(uint32(want))
		require.Equal(t, want, c.Offset)
		require.Equal(t, want < 4<<30, c.Requestable())
	}
	before := c
	c.Advance(uint32(c.Offset - 100))
	assert.Equal(t, before, c)
}

func TestFilesAreOrderedByNumberWithinOneName(t *testing.T) {
	early, late := Coordinate{"binlog.999999", 900}, Coordinate{"binlog.1000000", 4}
	assert.True(t, early.Before(late))
	assert.True(t, late.Reached(early))
	assert.False(t, early.Reached(late))
	for _, unrelated := range []Coordinate{{"other.000001", 4}, {}} {
		assert.False(t, early.Reached(unrelated) || early.Before(unrelated) || unrelated.Reached(early) || unrelated.Before(early))
	}
}

func TestParseTakesOnlyFileAndOffset(t *testing.T) {
	c, err := Parse("db.example-bin.000042:5000000000")
	require.NoError(t, err)
	assert.Equal(t, Coordinate{"db.example-bin.000042", 5000000000}, c)
	for _, text := range []string{"", "157", "binlog.000042", "binlog:157", "3:17", "binlog.000042:-1"} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, "write FILE:OFFSET", text)
	}
}

func TestMySQLSetsKeepGapsAndTags(t *testing.T) {
	const source = "3e11fa47-71ca-11e1-9e33-c80aa9429562"
	set, err := ParseSet(source+":1-2", false)
	require.NoError(t, err)
	set.Add(GTID{Source: uuid.MustParse(source), Number: 3})
	set.Add(GTID{Source: uuid.MustParse(source), Number: 5})
	more := set.With(GTID{Source: uuid.MustParse(source), Tag: mysql.NewTag("job"), Number: 1}).With(GTID{Source: uuid.MustParse(source), Number: 6})
	assert.Equal(t, source+":1-3:5", set.String())
	assert.Equal(t, source+":1-3:5-6:job:1", more.String())
	assert.True(t, more.Contains(set))
	assert.False(t, set.Contains(more))
}

func TestMariaDBSetsTellServersApart(t *testing.T) {
	set, err := ParseSet("0-1-7", true)
	require.NoError(t, err)
	for state, want := range map[string]bool{"0-1-7,0-2-9": true, "0-1-8": true, "0-1-6,0-2-9": false, "": false} {
		has, err := ParseSet(state, true)
		require.NoError(t, err)
		assert.Equal(t, want, has.Contains(set), state)
	}
	assert.Equal(t, "0-2-8,1-1-1", set.With(GTID{Server: 2, Number: 8}).With(GTID{Domain: 1, Server: 1, Number: 1}).String())
}
