package keytmpl

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rebuilder/rebuilder/internal/schema"
)

// maxPad is the most digits that a DECIMAL has.
const maxPad = 65

// parsePad reads the width of pad:N.
func parsePad(word string) (int, error) {
	_, text, _ := strings.Cut(word, ":")
	width, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || width < 1 || width > maxPad {
		return 0, fmt.Errorf("has %q; give pad a width from 1 to %d, as in {id|pad:4}", word, maxPad)
	}
	return width, nil
}

// appendPadded does as printf's %04d: the zeros follow a minus sign, which counts towards the width, and a longer number is left whole.
func appendPadded(buf []byte, number string, width int) []byte {
	digits, negative := strings.CutPrefix(number, "-")
	if negative {
		buf = append(buf, '-')
	}
	for range width - len(number) {
		buf = append(buf, '0')
	}
	return append(buf, digits...)
}

// unpad is the inverse of appendPadded.
func unpad(text string) string {
	digits, _ := strings.CutPrefix(text, "-")
	sign := text[:len(text)-len(digits)]
	if digits = strings.TrimLeft(digits, "0"); digits == "" {
		return "0"
	} else if digits[0] == '.' {
		return sign + "0" + digits
	}
	return sign + digits
}

// padShape returns a regular expression for the numbers of a column, padded to a width.
func padShape(c schema.Column, width int) string {
	fraction := ""
	if c.Scale > 0 {
		fraction, width = fmt.Sprintf(`\.[0-9]{%d}`, c.Scale), width-c.Scale-1
	}
	whole := func(digits int) string {
		return fmt.Sprintf("(?:[0-9]{%[1]d}|[1-9][0-9]{%[1]d,%d})%s", max(digits, 1), maxPad, fraction)
	}
	if c.Unsigned {
		return whole(width)
	}
	return whole(width) + "|-" + whole(width-1)
}

// pads reports whether some placeholder pads the column at a place in Columns.
func (t *Template) pads(column int) bool {
	return slices.ContainsFunc(t.placeholders, func(p placeholder) bool { return p.column == column && p.pad > 0 })
}
