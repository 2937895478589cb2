package schema

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"time"

	"github.com/go-sql-driver/mysql"
)

// hasteAfter is how long a hasty statement runs before it is looked at, and between looks. Ordinary DDL holds its lock for less.
const hasteAfter = 200 * time.Millisecond

var errSeenWaiting = &mysql.MySQLError{Number: codeLockTimeout, Message: "the statement was waiting for a lock on a table"}

type hasteKey struct{}

// Hasty returns a context in which [UnlessLocked] gives up on a lock well before an [Impatient] session would. It is for work that holds up the stream.
func Hasty(ctx context.Context) context.Context { return context.WithValue(ctx, hasteKey{}, true) }

// UnlessLocked has run send a statement. In a [Hasty] context it fails, as [IsLocked] tells, once MySQL shows
// the statement waiting for a table. A deadline could not tell that from a server that is only slow.
func UnlessLocked(ctx context.Context, db *sql.DB, statement string, run func(ctx context.Context, statement string) error) error {
	if ctx.Value(hasteKey{}) == nil {
		return run(ctx, statement)
	}
	label := "/* " + rand.Text()[:10] + " */ "
	running, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(hasteAfter, func() {
		const waiting = "SELECT 1 FROM information_schema.PROCESSLIST WHERE INFO LIKE ? AND STATE LIKE 'Waiting for table%'"
		for ; running.Err() == nil; time.Sleep(hasteAfter) {
			if db.QueryRowContext(running, waiting, label+"%").Scan(new(int)) == nil {
				cancel(errSeenWaiting)
			}
		}
	}).Stop()
	err := run(running, label+statement)
	if err != nil && errors.Is(context.Cause(running), errSeenWaiting) {
		return errSeenWaiting
	}
	return err
}
