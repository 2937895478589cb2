package statement

import "github.com/rebuilder/rebuilder/internal/sqltext"

// plainOptions need no equals sign before their value. Those that MariaDB's engines define all do.
var plainOptions = []string{
	"ALGORITHM", "AUTOEXTEND_SIZE", "AUTO_INCREMENT", "AVG_ROW_LENGTH", "CHECKSUM", "COMMENT", "COMPRESSION", "CONNECTION",
	"DELAY_KEY_WRITE", "DIRECTORY", "ENCRYPTION", "ENGINE", "ENGINE_ATTRIBUTE", "INSERT_METHOD", "KEY_BLOCK_SIZE", "LOCK", "MAX_ROWS",
	"MIN_ROWS", "PACK_KEYS", "PAGE_CHECKSUM", "PASSWORD", "ROW_FORMAT", "SECONDARY_ENGINE", "SECONDARY_ENGINE_ATTRIBUTE",
	"STATS_AUTO_RECALC", "STATS_PERSISTENT", "STATS_SAMPLE_PAGES", "STORAGE", "TABLESPACE", "TABLE_CHECKSUM", "TRANSACTIONAL", "UNION",
}

// readOptions takes in a clause if it is made of table options, or converts the table.
func (a *alteration) readOptions(c clause) bool {
	if c.acceptAll("CONVERT", "TO") {
		a.conversion = &encodingClauses{}
		return a.conversion.read(&c) && (len(c) == 0 || a.conversion.read(&c)) && len(c) == 0
	}
	for len(c) > 0 {
		if c.accept("DEFAULT"); a.encoding.read(&c) {
			continue
		}
		if !c.acceptAll("STORAGE", "ENGINE") {
			if sqltext.At(c, 1).Is("DIRECTORY") {
				c.accept("DATA", "INDEX")
			}
			name := c.next()
			if !c.accept("=") && !name.Is(plainOptions...) || !name.IsName() || len(c) == 0 {
				return false
			}
			if !name.Is("ENGINE") {
				a.readOption(name, &c)
				continue
			}
		}
		if c.accept("="); !keepsRows(c.word()) {
			a.rewrite("the table was moved to an engine that may not keep its rows")
		}
	}
	return true
}

func (a *alteration) readOption(name sqltext.Token, value *clause) {
	if name.Is("UNION", "CONNECTION") {
		a.rewrite("the table now takes its rows from elsewhere")
	}
	if value.is("(") {
		value.group()
	} else {
		value.next()
	}
}
