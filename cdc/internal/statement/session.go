package statement

import (
	"bytes"
	"encoding/binary"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/rebuilder/rebuilder/internal/sqltext"
)

// session is what an event says of the connection that ran it.
type session struct {
	thread    uint32
	sqlMode   uint64
	collation uint16 // of the client's character set
	// connectionCollation is of the character set that strings are converted to.
	connectionCollation uint16
	// explicitTimestamps says that a TIMESTAMP takes NULL like any other type.
	explicitTimestamps bool
	// otherUTF8Default says that default_collation_for_utf8mb4 was changed.
	otherUTF8Default bool
	// inParts says that the statement failed halfway, or is one phase of MariaDB's binlog_alter_two_phase.
	inParts bool
	// databases lists every database that DML opened a table in, through
	// triggers and functions too. MySQL keeps it for parallel replication, and
	// leaves it out if there are many or a foreign key is involved.
	databases []string
}

// The codes of status variables.
const (
	varFlags = iota
	varSQLMode
	_
	varAutoIncrement
	varCharset
	varTimeZone
	varCatalog
	varTimeNames
	varDatabaseCharset
	varTablesForUpdate
	varDataWritten
	varInvoker
	varDatabases
	varMicroseconds
	_
	_
	varExplicitTimestamps
	varXID
	varUTF8Default

	varMariaDBMicroseconds = 128
	varMariaDBXID          = 129
	varMariaDBAlterPhase   = 130
)

const (
	flagExplicitTimestamps = 1 << 24 // MariaDB's
	stockUTF8Default       = 255
	mostDatabases          = 16 // a higher count means "not listed"
)

const (
	modeRealAsFloat        = 1 << 0
	modeOracle             = 1 << 9
	modeMaxDB              = 1 << 12
	modeANSIQuotes         = 1 << 2
	modeMSSQL              = 1 << 10
	modeNoBackslashEscapes = 1 << 20
	modePadChar            = 1 << 31
)

func readSession(e *replication.QueryEvent) session {
	s := session{thread: e.SlaveProxyID, inParts: e.ErrorCode != 0}
	for vars := e.StatusVars; len(vars) > 1; {
		code, value := vars[0], vars[1:]
		if code == varDatabases {
			s.databases = readDatabases(value)
		}
		size := sizeOfVar(code, value)
		if size == 0 || size > len(value) {
			break
		}
		switch code {
		case varSQLMode:
			s.sqlMode = binary.LittleEndian.Uint64(value)
		case varCharset:
			s.collation = binary.LittleEndian.Uint16(value)
			s.connectionCollation = binary.LittleEndian.Uint16(value[2:])
		case varFlags:
			s.explicitTimestamps = binary.LittleEndian.Uint32(value)&flagExplicitTimestamps != 0
		case varExplicitTimestamps:
			s.explicitTimestamps = value[0] != 0
		case varUTF8Default:
			s.otherUTF8Default = binary.LittleEndian.Uint16(value) != stockUTF8Default
		case varMariaDBAlterPhase:
			s.inParts = true
		}
		vars = value[size:]
	}
	return s
}

// sizeOfVar returns 0 for a variable after which nothing of use follows.
func sizeOfVar(code byte, value []byte) int {
	counted := 1 + int(value[0])
	switch code {
	case varExplicitTimestamps, varMariaDBAlterPhase:
		return 1
	case varTimeNames, varDatabaseCharset, varUTF8Default:
		return 2
	case varMicroseconds, varMariaDBMicroseconds:
		return 3
	case varDatabases:
		size := 1
		for _, name := range readDatabases(value) {
			size += len(name) + 1
		}
		if size > 1 || value[0] == 0 || value[0] > mostDatabases {
			return size
		}
	case varFlags, varAutoIncrement, varDataWritten:
		return 4
	case varCharset:
		return 6
	case varSQLMode, varTablesForUpdate, varXID, varMariaDBXID:
		return 8
	case varTimeZone, varCatalog:
		return counted
	case varInvoker:
		if counted < len(value) {
			return counted + 1 + int(value[counted])
		}
	}
	return 0
}

func readDatabases(value []byte) []string {
	count, rest := int(value[0]), value[1:]
	if count > mostDatabases {
		return nil
	}
	var names []string
	for range count {
		name, after, ok := bytes.Cut(rest, []byte{0})
		if !ok || len(name) == 0 {
			return nil
		}
		names, rest = append(names, string(name)), after
	}
	return names
}

func (s session) dialect(mariaDB bool) sqltext.Dialect {
	return sqltext.Dialect{
		ANSIQuotes:         s.sqlMode&modeANSIQuotes != 0,
		NoBackslashEscapes: s.sqlMode&modeNoBackslashEscapes != 0,
		Brackets:           mariaDB && s.sqlMode&modeMSSQL != 0,
		MariaDB:            mariaDB,
	}
}
