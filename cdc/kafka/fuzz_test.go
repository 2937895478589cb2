package kafka

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/internal/broker"
	"github.com/rebuilder/rebuilder/cdc/kafka/internal/message"
)

// FuzzParsePosition checks that no partition of a replay's position is dropped, and that the position reads back the same.
func FuzzParsePosition(f *testing.F) {
	for _, seed := range []string{"0:1200,1:985", "2147483647:9223372036854775807, 0:0", "0:1,0:2", "0:-1", ","} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		offsets, err := parsePosition(cdc.Point{Position: text})
		if err != nil || text == "" {
			require.Nil(t, offsets)
			return
		}
		require.Len(t, offsets, strings.Count(text, ",")+1)
		var parts []string
		for partition, offset := range offsets {
			require.True(t, partition >= 0 && offset >= 0, "a negative offset stands for an end of the partition")
			parts = append(parts, fmt.Sprintf("%d:%d", partition, offset))
		}
		again, err := parsePosition(cdc.Point{Position: strings.Join(parts, ",")})
		require.NoError(t, err)
		require.Equal(t, offsets, again)
	})
}

// FuzzCommittedOffset checks that an offset is kept whatever another tool stored beside it, unless that was a newer release.
func FuzzCommittedOffset(f *testing.F) {
	for _, seed := range []string{"rebuilder:1:1766689024200", "rebuilder:2:", "rebuilder:1:x", "2:7", ""} {
		f.Add(int64(42), seed)
	}
	f.Fuzz(func(t *testing.T, offset int64, metadata string) {
		found, err := resumePointOf(broker.Commit{Offset: offset, Metadata: metadata})
		if err != nil {
			require.ErrorIs(t, err, message.ErrNewerFormat)
			require.True(t, strings.HasPrefix(metadata, "rebuilder:"))
			return
		}
		require.Equal(t, offset, found.Offset)
		again, err := resumePointOf(commitOf(found))
		require.NoError(t, err)
		require.Equal(t, found, again)
	})
}
