package keytmpl

import (
	"fmt"
	"math"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rebuilder/rebuilder/internal/schema"
)

// Regular expressions for the text of values. MySQL allows zero months and days.
const (
	anything     = `(?s:.*)`
	positive     = `[1-9][0-9]{0,19}`
	date         = `[0-9]{4}-(?:0[0-9]|1[0-2])-(?:[0-2][0-9]|3[01])`
	clockHours   = `(?:[01][0-9]|2[0-3])`
	elapsedHours = `-?[1-8]?[0-9]{2}`
	minutes      = `:[0-5][0-9]:[0-5][0-9]`
)

// shape returns a regular expression for every text that the placeholder can
// make from the column.
func (p *placeholder) shape(c schema.Column) (string, error) {
	if err := p.check(c); err != nil {
		return "", err
	}
	digit := "[0-9a-f]"
	if p.finalCase() == toUpper {
		digit = "[0-9A-F]"
	}
	switch {
	case p.digestSize() > 0:
		return fmt.Sprintf("%s{%d}", digit, 2*p.digestSize()), nil
	case p.pad > 0:
		return padShape(c, p.pad), nil
	case p.isUUID():
		return fmt.Sprintf("%[1]s{8}(?:-%[1]s{4}){3}-%[1]s{12}", digit), nil
	case c.Type == schema.Binary && c.Length > 0:
		return fmt.Sprintf("%s{%d}", digit, 2*c.Length), nil
	case c.Type == schema.Binary:
		return "(?:" + digit + "{2})*", nil
	case c.Shape != "" && p.finalCase() != "":
		return "(?i:" + c.Shape + ")", nil
	case c.Shape != "":
		return c.Shape, nil
	case isWords(c):
		return wordShape(c, p.finalCase()), nil
	default:
		return numericShape(c) + paddedShape(c), nil
	}
}

func (p *placeholder) check(c schema.Column) error {
	switch {
	case c.Type == schema.Float || c.Type == schema.Double:
		return fmt.Errorf("uses %q, a floating-point column, which each language prints differently; use an integer or DECIMAL column", c.Name)
	case c.Type == schema.JSON:
		return fmt.Errorf("uses %q, a JSON column, which has no one spelling; use a generated column that extracts the part you need", c.Name)
	case p.isUUID() && !TakesUUID(c):
		return fmt.Errorf("applies uuid to %q, which is not BINARY(16) or CHAR(32); leave out |uuid, which a UUID stored with its dashes does not need", c.Name)
	case p.pad > 0 && !TakesPad(c):
		return fmt.Errorf("applies pad to %q, which is not an integer or a DECIMAL; leave out |pad, or use a generated column with LPAD()", c.Name)
	}
	return nil
}

// TakesUUID reports whether uuid can read a column: as 16 bytes, or as 32 hex digits.
func TakesUUID(c schema.Column) bool {
	return c.Char32 || c.Type == schema.Binary && (c.Length == 0 || c.Length == uuidSize)
}

// TakesPad reports whether pad can read a column.
func TakesPad(c schema.Column) bool { return isInteger(c) || c.Type == schema.Decimal }

func isWords(c schema.Column) bool {
	return c.Type == schema.Text || c.Type == schema.Enum || c.Type == schema.Set
}

func isInteger(c schema.Column) bool {
	return c.Type == schema.Integer || c.Type == schema.Year || c.Type == schema.Bit
}

// numericShape covers numbers, dates and times.
func numericShape(c schema.Column) string {
	sign, fraction := "-?", ""
	if c.Unsigned || c.Type == schema.Year || c.Type == schema.Bit {
		sign = ""
	}
	if c.Scale > 0 {
		fraction = fmt.Sprintf(`\.[0-9]{%d}`, c.Scale)
	}
	switch c.Type {
	case schema.Decimal:
		return sign + "(?:0|[1-9][0-9]{0,64})" + fraction
	case schema.Date:
		return date
	case schema.Time:
		return elapsedHours + minutes + fraction
	case schema.DateTime, schema.Timestamp:
		return date + " " + clockHours + minutes + fraction
	default:
		return "0|" + sign + positive
	}
}

// wordShape covers text, ENUM and SET. The last two can also be empty.
func wordShape(c schema.Column, letters transform) string {
	if c.Type == schema.Text || !labelsKnown(c) {
		return textShape(letters)
	}
	labels := make([]string, len(c.Labels))
	for i, label := range c.Labels {
		if letters != "" {
			label = string(letters.applyCase([]byte(label), 0))
		}
		labels[i] = regexp.QuoteMeta(label)
	}
	label := "(?:" + strings.Join(labels, "|") + ")"
	if c.Type == schema.Set {
		return "|" + label + "(?:," + label + ")*"
	}
	return "|" + label
}

// labelsKnown is false where the catalog may have lost part of a label: it
// shows a character that it cannot store as a question mark.
func labelsKnown(c schema.Column) bool {
	return len(c.Labels) > 0 && !slices.ContainsFunc(c.Labels, func(label string) bool {
		return strings.ContainsAny(label, "?\uFFFD")
	})
}

func textShape(letters transform) string {
	switch letters {
	case toLower:
		return "[^A-Z]*"
	case toUpper:
		return "[^a-z]*"
	default:
		return anything
	}
}

// numbersBelow returns a regular expression for 0 to n-1, without padding.
func numbersBelow(n int) string {
	digits := strconv.Itoa(n)
	choices := []string{"0"}
	if len(digits) > 1 {
		choices = append(choices, fmt.Sprintf("[1-9][0-9]{0,%d}", len(digits)-2))
	}
	// A smaller number of the same length agrees with n up to a smaller digit.
	lowest := byte('1')
	for i := range len(digits) {
		if digits[i] > lowest {
			choices = append(choices, fmt.Sprintf("%s[%c-%c][0-9]{%d}", digits[:i], lowest, digits[i]-1, len(digits)-i-1))
		}
		lowest = '0'
	}
	return strings.Join(choices, "|")
}

// longestMatch returns at least the most bytes that a regular expression can match.
func longestMatch(expression string) int {
	const unbounded = math.MaxInt32
	var longest func(re *syntax.Regexp) int
	longest = func(re *syntax.Regexp) (n int) {
		for _, sub := range re.Sub {
			if re.Op == syntax.OpAlternate {
				n = max(n, longest(sub))
			} else {
				n = min(n+longest(sub), unbounded)
			}
		}
		switch re.Op {
		case syntax.OpStar, syntax.OpPlus:
			return unbounded
		case syntax.OpLiteral:
			return utf8.UTFMax * len(re.Rune)
		case syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
			return utf8.UTFMax
		default:
			return n
		}
	}
	re, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return unbounded
	}
	return longest(re.Simplify())
}
