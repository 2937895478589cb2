package statement

import (
	"context"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// triggers is what is known of a table's triggers.
type triggers uint8

const (
	hiddenTriggers triggers = iota // none is visible, which proves nothing
	noTriggers
	someTriggers
)

// mayListTriggers looks for the TRIGGER privilege. It misses one held through a
// role or a wildcard, and doubts a global one that may be partly revoked; both
// err towards a sweep.
const mayListTriggers = `
	SELECT COUNT(*) > 0 FROM (
		SELECT GRANTEE, PRIVILEGE_TYPE FROM information_schema.USER_PRIVILEGES WHERE TRUE /*!80016 AND NOT @@partial_revokes */
		UNION ALL SELECT GRANTEE, PRIVILEGE_TYPE FROM information_schema.SCHEMA_PRIVILEGES
			WHERE CAST(REPLACE(TABLE_SCHEMA, '\\_', '_') AS BINARY) = ?
		UNION ALL SELECT GRANTEE, PRIVILEGE_TYPE FROM information_schema.TABLE_PRIVILEGES
			WHERE CAST(TABLE_SCHEMA AS BINARY) = ? AND CAST(TABLE_NAME AS BINARY) = ?
	) AS granted
	WHERE PRIVILEGE_TYPE = 'TRIGGER'
		AND CAST(REPLACE(GRANTEE, '''@''', '@') AS BINARY) = CAST(CONCAT('''', CURRENT_USER(), '''') AS BINARY)`

const hasTriggers = `
	SELECT COUNT(*) > 0 FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = ? AND EVENT_OBJECT_TABLE = ?`

func (c *catalog) triggersOf(ctx context.Context, table cdc.Table) (triggers, error) {
	var privileged, seen bool
	err := c.db.QueryRowContext(ctx, mayListTriggers, table.Database, table.Database, table.Name).Scan(&privileged)
	if err == nil && privileged {
		err = c.reconnect(ctx)
	}
	if err == nil {
		err = c.db.QueryRowContext(ctx, hasTriggers, table.Database, table.Name).Scan(&seen)
	}
	switch {
	case seen:
		return someTriggers, err
	case privileged:
		return noTriggers, err
	}
	return hiddenTriggers, err
}

// reconnect closes the idle connections. One opened before a GRANT is told that
// its user has the privilege, yet is still shown no triggers.
func (c *catalog) reconnect(ctx context.Context) error {
	if c.reconnected {
		return nil
	}
	err := schema.CloseIdle(ctx, c.db)
	c.reconnected = err == nil
	return err
}
