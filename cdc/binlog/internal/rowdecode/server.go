package rowdecode

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/rebuilder/rebuilder/cdc/internal/logpos"
	"github.com/rebuilder/rebuilder/internal/schema"
)

// server is what the decoder knows of MySQL beyond its tables.
type server struct {
	schema.Server
	db       *sql.DB
	charsets map[string]*charset
	// lastEnd is the last answer of binlogEnd.
	lastEnd position
}

func (s *server) binlogEnd(ctx context.Context) (position, error) {
	var end position
	var ignored sql.NullString
	targets := []any{&end.file, &end.offset, &ignored, &ignored}
	if !s.MariaDB {
		targets = append(targets, &ignored) // the GTID set
	}
	if err := s.db.QueryRowContext(ctx, logpos.EndStatement(s.Version)).Scan(targets...); err != nil {
		return position{}, fmt.Errorf("find the end of the binlog: %w", err)
	}
	s.lastEnd = end
	return end, nil
}

// charset returns the converter for a character set, or nil if its bytes need none.
func (s *server) charset(name string) *charset {
	switch name {
	case "", "binary", "utf8", "utf8mb3", "utf8mb4":
		return nil
	}
	if s.charsets[name] == nil {
		s.charsets[name] = newCharset(s.db, name)
	}
	return s.charsets[name]
}
