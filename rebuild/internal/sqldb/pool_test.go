package sqldb

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
	"github.com/rebuilder/rebuilder/internal/testenv"
	"github.com/rebuilder/rebuilder/rebuild/internal/write"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestAfterAFailoverNoQueryGoesToTheOldServer(t *testing.T) {
	a, b := testenv.StartMySQL(t, testenv.MySQLOptions{}).Database(t), testenv.StartMySQL(t, testenv.MySQLOptions{}).Database(t)
	var idOfA, idOfB string
	require.NoError(t, a.DB.QueryRow("SELECT "+schema.ServerID).Scan(&idOfA))
	require.NoError(t, b.DB.QueryRow("SELECT "+schema.ServerID).Scan(&idOfB))
	require.NotEqual(t, idOfA, idOfB)

	// In each, the address leads to B and then to A, and B keeps its connections.
	for name, seen := range map[string]string{
		"a worker that saw B's changes":           idOfB,
		"a standby that has seen no change":       "",
		"a standby that last saw A's, long since": idOfA,
	} {
		t.Run(name, func(t *testing.T) {
			address := testenv.NewProxy(t, b.Server.Addr)
			pool := open(t, a, address.Addr)
			require.NoError(t, pool.Follow(seen))
			require.Equal(t, idOfB, answering(t, pool))

			address.SetTarget(a.Server.Addr)
			moved := time.Now()
			require.NoError(t, pool.Follow(idOfA))
			assert.Equal(t, idOfA, answering(t, pool))
			assert.True(t, pool.Settled().After(moved), "rechecks must wait for other processes to leave B")
		})
	}

	t.Run("with no failover nothing waits", func(t *testing.T) {
		pool := open(t, a, a.Server.Addr)
		for range 2 {
			require.Equal(t, idOfA, answering(t, pool))
			require.NoError(t, pool.Follow(idOfA))
		}
		assert.True(t, pool.Settled().Before(time.Now()))
	})
}

func TestBackgroundWorkGetsASlotThoughLiveChangesAreAlwaysQueued(t *testing.T) {
	db := testenv.MySQL(t)
	pool := open(t, db, db.Server.Addr)
	taken := make(chan func())
	for range 10 * pool.queries {
		go func() {
			for t.Context().Err() == nil {
				if leave, err := pool.Slot(t.Context(), write.Live); err == nil {
					select {
					case taken <- leave:
					case <-t.Context().Done():
					}
				}
			}
		}()
	}
	// Each holder queues again before its slot is given up.
	held := []func(){<-taken, <-taken}
	served := make(chan error, 1)
	go func() {
		served <- pool.each(t.Context(), "SELECT 1", nil, func([]cdc.Value) {})
	}()
	testenv.Eventually(t, "the background query", func() bool {
		held[0]()
		held = append(held[1:], <-taken)
		return len(served) > 0
	})
	assert.NoError(t, <-served)
}

func open(t *testing.T, login *testenv.Database, addr string) *Pool {
	config := login.Config.Clone()
	config.Addr, config.DBName = addr, ""
	pool, err := openPool("", config, 2, testenv.Logger(t))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, pool.Close()) })
	return pool
}

func answering(t *testing.T, pool *Pool) (serverID string) {
	require.NoError(t, pool.each(t.Context(), "SELECT "+schema.ServerID, nil, func(row []cdc.Value) { serverID = row[0].Data }))
	return serverID
}

// After a failover, the cluster's endpoint leads to the old writer for a while. It has the new one's id, and older rows.
func TestNoQueryGoesToAnImitatedAuroraReader(t *testing.T) {
	db := testenv.MySQL(t)
	instance := db.Server.Imitate(t, testenv.AuroraReader("one"))
	pool := open(t, db, instance.Addr)
	err := pool.each(t.Context(), "SELECT 1", nil, func([]cdc.Value) { t.Error("a row was read") })
	assert.ErrorIs(t, err, write.ErrDown)
	assert.ErrorIs(t, err, schema.ErrReadOnly)

	instance.Become(testenv.AuroraWriter("one"))
	assert.NotEmpty(t, answering(t, pool))
}
