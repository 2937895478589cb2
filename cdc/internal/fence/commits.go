package fence

import (
	"context"
	"database/sql"
	"maps"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/cdc/internal/server"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// XA COMMIT never enters the state that other commits do, so it is found by its text.
const commitsQuery = `SELECT t.THREAD_ID, COALESCE(x.EVENT_ID, 0)
FROM performance_schema.threads t
LEFT JOIN performance_schema.events_transactions_current x USING (THREAD_ID)
WHERE t.TYPE = 'FOREGROUND' AND t.PROCESSLIST_COMMAND NOT IN ('Daemon', 'Sleep') AND t.PROCESSLIST_ID <> CONNECTION_ID()
AND (t.PROCESSLIST_STATE = 'waiting for handler commit' OR t.PROCESSLIST_STATE LIKE '%semi-sync ACK%'
	OR t.THREAD_ID IN (SELECT THREAD_ID FROM performance_schema.events_statements_current
		WHERE EVENT_NAME = 'statement/sql/xa_commit' AND END_EVENT_ID IS NULL))`

type commit struct{ thread, transaction uint64 }

// waitOutCommits is the barrier for MySQL without GTIDs: whatever has been read
// is either readable or being committed now.
func (f *Source) waitOutCommits(ctx context.Context, t Target) error {
	if readable := f.readable.Load(); readable != nil && readable.Reached(t.At) {
		return nil
	}
	var end logpos.Coordinate
	var err error
	if t.Backlog { // one wait then serves for the rest of the backlog
		if end, err = f.server.End(ctx); err != nil {
			return err
		}
	}
	waiting, err := commitsUnderWay(ctx, f.server.DB)
	if err == nil && len(waiting) > 0 {
		err = poll(ctx, func() (bool, error) {
			still, err := commitsUnderWay(ctx, f.server.DB)
			maps.DeleteFunc(waiting, func(c commit, _ bool) bool { return !still[c] })
			return len(waiting) == 0, err
		})
	}
	if err == nil && t.Backlog {
		f.readable.Store(&end)
	}
	return err
}

func commitsUnderWay(ctx context.Context, db *sql.DB) (map[commit]bool, error) {
	commits := map[commit]bool{}
	return commits, schema.Each(ctx, db, commitsQuery, nil, func(rows *sql.Rows) error {
		var c commit
		err := rows.Scan(&c.thread, &c.transaction)
		commits[c] = true
		return err
	})
}

// whyHidden says why commits under way cannot be seen, or returns "". With
// performance_schema off its tables are empty, which would look like no commits.
func whyHidden(ctx context.Context, db *sql.DB) (string, error) {
	var seesItself bool
	_, err := commitsUnderWay(ctx, db)
	if err == nil {
		err = db.QueryRowContext(ctx, `SELECT COUNT(*) > 0 FROM performance_schema.threads
			WHERE PROCESSLIST_ID = CONNECTION_ID() AND PROCESSLIST_STATE IS NOT NULL`).Scan(&seesItself)
	}
	switch code := server.Code(err); {
	case code == mysql.ER_TABLEACCESS_DENIED_ERROR || code == mysql.ER_COLUMNACCESS_DENIED_ERROR:
		return "this user may not read performance_schema", nil
	case err == nil && !seesItself:
		return "performance_schema is off", nil
	}
	return "", err
}
