package rowdecode

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rebuilder/rebuilder/internal/schema"
)

// charset converts one character set to UTF-8. A key must be what a SELECT
// gives, and MySQL's tables differ from the standard ones in places, so the
// server converts each character, the first time that it is met.
type charset struct {
	db    *sql.DB
	name  string
	width func(data []byte) int // of the first character
	// The UTF-8 of the characters met so far, of one byte and of more.
	narrow [256]string
	wide   map[string]string
}

func newCharset(db *sql.DB, name string) *charset {
	return &charset{db: db, name: name, width: widthIn(name), wide: map[string]string{}}
}

// appendUTF8 appends data converted. A nil charset appends it as it is.
func (c *charset) appendUTF8(ctx context.Context, text, data []byte) ([]byte, error) {
	if c == nil {
		return append(text, data...), nil
	}
	for len(data) > 0 {
		char := c.first(data)
		if c.lookUp(char) == "" {
			if err := c.learn(ctx, data); err != nil {
				return nil, err
			}
		}
		text, data = append(text, c.lookUp(char)...), data[len(char):]
	}
	return text, nil
}

func (c *charset) first(data []byte) []byte { return data[:min(c.width(data), len(data))] }

func (c *charset) lookUp(char []byte) string {
	if len(char) == 1 {
		return c.narrow[char[0]]
	}
	return c.wide[string(char)]
}

// learn selects the next characters of data that are new, which the server converts as it does any result.
func (c *charset) learn(ctx context.Context, data []byte) error {
	chars := c.unknownIn(data)
	conversions, results, targets := make([]string, len(chars)), make([]sql.NullString, len(chars)), make([]any, len(chars))
	for i, char := range chars {
		conversions[i] = fmt.Sprintf("CONVERT(x'%x' USING %s)", char, schema.Quote(c.name))
		targets[i] = &results[i]
	}
	if err := c.db.QueryRowContext(ctx, "SELECT "+strings.Join(conversions, ", ")).Scan(targets...); err != nil {
		return fmt.Errorf("convert text from %s: %w", c.name, err)
	}
	for i, char := range chars {
		converted := cmp.Or(results[i].String, "?") // as a SELECT shows bytes that are no character
		if len(char) == 1 {
			c.narrow[char[0]] = converted
		} else {
			c.wide[char] = converted
		}
	}
	return nil
}

func (c *charset) unknownIn(data []byte) []string {
	const maxAtOnce = 512
	unknown := map[string]bool{}
	for len(data) > 0 && len(unknown) < maxAtOnce {
		char := c.first(data)
		if c.lookUp(char) == "" {
			unknown[string(char)] = true
		}
		data = data[len(char):]
	}
	return slices.Collect(maps.Keys(unknown))
}

func widthIn(charset string) func([]byte) int {
	switch charset {
	case "big5", "euckr", "gb2312", "gbk":
		return func(b []byte) int { return widthIf(b[0] >= 0x80, 2, 1) }
	case "sjis", "cp932":
		return func(b []byte) int { return widthIf(b[0] >= 0x80 && b[0] < 0xa0 || b[0] >= 0xe0, 2, 1) }
	case "ujis", "eucjpms":
		return func(b []byte) int { return widthIf(b[0] == 0x8f, 3, widthIf(b[0] >= 0x80, 2, 1)) }
	case "gb18030":
		return func(b []byte) int { return widthIf(b[0] >= 0x80, widthIf(len(b) > 1 && b[1] <= '9', 4, 2), 1) }
	case "ucs2":
		return func([]byte) int { return 2 }
	case "utf16":
		return func(b []byte) int { return widthIf(b[0]&0xfc == 0xd8, 4, 2) }
	case "utf16le":
		return func(b []byte) int { return widthIf(len(b) > 1 && b[1]&0xfc == 0xd8, 4, 2) }
	case "utf32":
		return func([]byte) int { return 4 }
	default:
		return func([]byte) int { return 1 }
	}
}

func widthIf(condition bool, then, otherwise int) int {
	if condition {
		return then
	}
	return otherwise
}
