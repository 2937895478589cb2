//go:build !byaddress

package chaos_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebuilder/rebuilder/internal/testenv"
)

// A lookup that stayed slow after the fault's end would time out in a later round, and be swept there.
func TestALookupThatIsUnderWayStopsBeingSlowWithTheFault(t *testing.T) {
	t.Parallel()
	db := testenv.MySQL(t)
	const rows = 20
	db.Exec(t, "CREATE TABLE offers (product_id INT PRIMARY KEY AUTO_INCREMENT); INSERT INTO offers VALUES ()"+strings.Repeat(", ()", rows-1))
	holder, err := db.DB.Conn(t.Context())
	require.NoError(t, err)
	defer holder.Close()
	_, err = holder.ExecContext(t.Context(), "DO GET_LOCK("+slowLock+", 60)")
	require.NoError(t, err)

	slowRows := make(chan int, 1)
	go func() {
		var n int
		assert.NoError(t, db.DB.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM offers WHERE NOT ("+isFast+" OR SLEEP(3) > 0)").Scan(&n))
		slowRows <- n
	}()
	testenv.Eventually(t, "the lookup to be slow", func() bool {
		var sleeping bool
		const query = "SELECT COUNT(*) > 0 FROM information_schema.processlist WHERE db = DATABASE() AND state = 'User sleep'"
		return holder.QueryRowContext(t.Context(), query).Scan(&sleeping) == nil && sleeping
	})
	_, err = holder.ExecContext(t.Context(), "DO RELEASE_LOCK("+slowLock+")")
	require.NoError(t, err)
	assert.Less(t, <-slowRows, rows)
}
