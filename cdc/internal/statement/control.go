package statement

import (
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/rebuilder/rebuilder/internal/sqltext"
)

// Control is a statement's part in a transaction.
type Control uint8

// The controls. Savepoint stands for setting one, releasing it and rolling back
// to it, none of which ends the transaction.
const (
	None Control = iota
	Begin
	Commit
	Rollback
	Savepoint
	XAStart
	XAEnd
	XACommit
	XARollback
)

// XID returns the name of an XA transaction, as the server writes it.
func XID(gtrid, bqual []byte, format int64) string {
	return fmt.Sprintf("X'%x',X'%x',%d", gtrid, bqual, format)
}

// transactionControl recognises the statements that delimit transactions. The
// server writes them itself, so the session's settings do not matter.
func transactionControl(query []byte) (Effect, bool) {
	c := cursor{lexer: sqltext.NewLexer(query, sqltext.Dialect{})}
	c.advance()
	switch {
	case c.accept("BEGIN"), c.acceptAll("START", "TRANSACTION"):
		return Effect{Control: Begin}, true
	case c.accept("COMMIT"):
		return Effect{Control: Commit}, true
	case c.accept("SAVEPOINT", "RELEASE"), c.acceptAll("ROLLBACK", "TO"), c.acceptAll("ROLLBACK", "WORK", "TO"):
		return Effect{Control: Savepoint}, true
	case c.accept("ROLLBACK"):
		return Effect{Control: Rollback}, true
	case c.accept("XA"):
		return xaControl(&c)
	}
	return Effect{}, false
}

func xaControl(c *cursor) (Effect, bool) {
	var control Control
	switch {
	case c.accept("START", "BEGIN"):
		control = XAStart
	case c.accept("END"):
		control = XAEnd
	case c.accept("COMMIT"):
		control = XACommit
	case c.accept("ROLLBACK"):
		control = XARollback
	default:
		return Effect{}, false
	}
	xid, ok := readXID(c)
	return Effect{Control: control, XID: xid}, ok
}

func readXID(c *cursor) (string, bool) {
	gtrid, ok := readBytes(c)
	var bqual []byte
	if ok && c.accept(",") {
		bqual, ok = readBytes(c)
	}
	if !ok || !c.accept(",") {
		return XID(gtrid, bqual, 1), ok
	}
	sign := ""
	if c.accept("-") {
		sign = "-"
	}
	format, err := strconv.ParseInt(sign+c.token.Name(), 10, 64)
	return XID(gtrid, bqual, format), err == nil
}

func readBytes(c *cursor) ([]byte, bool) {
	inHex := c.accept("X")
	if c.token.Kind != sqltext.String {
		return nil, false
	}
	text := c.token.Text[1 : len(c.token.Text)-1]
	c.advance()
	if !inHex {
		return text, true
	}
	decoded, err := hex.AppendDecode(nil, text)
	return decoded, err == nil
}
