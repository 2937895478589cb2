//go:build long

package binlog_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"

	"github.com/rebuilder/rebuilder/internal/testenv"
)

func TestEventsAroundTheSizeOfTheBufferAndOfAPacketComeWhole(t *testing.T) {
	t.Parallel()
	s := newShop(t, testenv.StartMySQL(t, testenv.MySQLOptions{}).Database(t))
	id := 0
	largest := func(note int) int {
		id++
		_, events := s.record(t, fmt.Sprintf("INSERT INTO items VALUES (%d, 0, REPEAT('x', %d))", id, note))
		return len(slices.MaxFunc(events, func(a, b []byte) int { return len(a) - len(b) }))
	}
	overhead := largest(1000) - 1000
	for _, limit := range []int{64 << 10, mysql.MaxPayloadLen, 2 * mysql.MaxPayloadLen} {
		for size := limit - 2; size <= limit; size++ { // A packet has one byte before its event.
			assert.Equal(t, size, largest(size-overhead))
		}
	}
}

func TestMariaDBsCompressedEventsAreDecodedAsGoMySQLDecodesThem(t *testing.T) {
	t.Parallel()
	args := []string{"--log-bin-compress", "--log-bin-compress-min-len=100", "--binlog-row-metadata=FULL"}
	s := newShop(t, testenv.StartMySQL(t, testenv.MySQLOptions{Version: "mariadb", Args: args}).Database(t))
	r := s.start(t)
	decodesAsGoMySQL(t, s)
	s.catchUp(t, r)
	assert.Empty(t, r.unknowns("decoded"))
	assert.Greater(t, len(r.rows()), 10)
}
