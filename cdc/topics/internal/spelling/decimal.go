package spelling

import (
	"regexp"
	"strconv"
	"strings"
)

// decimal is digits times ten to the exponent.
type decimal struct {
	negative bool
	digits   string
	exponent int
}

// maxDecimalText is longer than any DECIMAL, however it is written.
const maxDecimalText = 200

func parseDecimal(text string) (d decimal, ok bool) {
	text, d.negative = strings.CutPrefix(text, "-")
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		exponent, err := strconv.ParseInt(text[at+1:], 10, 8)
		if err != nil {
			return decimal{}, false
		}
		text, d.exponent = text[:at], int(exponent)
	}
	whole, fraction, hasPoint := strings.Cut(text, ".")
	if len(text) > maxDecimalText || !isDigits(whole) || hasPoint && !isDigits(fraction) {
		return decimal{}, false
	}
	d.digits, d.exponent = whole+fraction, d.exponent-len(fraction)
	return d, true
}

func isDigits(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(c rune) bool { return c < '0' || c > '9' })
}

// scaled returns the digits of the number times ten to the scale, with no leading zero. It reports false if that is no integer.
func (d decimal) scaled(scale int) (string, bool) {
	digits := strings.TrimLeft(d.digits, "0")
	shift := d.exponent + scale
	switch {
	case digits == "":
		return "", true
	case shift >= 0:
		return digits + strings.Repeat("0", shift), true
	}
	return strings.CutSuffix(digits, strings.Repeat("0", -shift))
}

// width is the precision that a column of some scale needs for it.
func (d decimal) width(scale int) int {
	digits, _ := d.scaled(scale)
	return len(digits)
}

// text prints it as MySQL prints a DECIMAL of some scale.
func (d decimal) text(scale int) (string, bool) {
	digits, ok := d.scaled(scale)
	text := strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	if scale > 0 {
		text = text[:len(text)-scale] + "." + text[len(text)-scale:]
	}
	if d.negative && digits != "" {
		text = "-" + text
	}
	return text, ok
}

// doubleDigits is how many decimal digits a double is sure to keep.
const doubleDigits = 15

// survivesDouble reports whether no other number of some scale becomes the same double.
func (d decimal) survivesDouble(scale int) bool { return d.width(scale) <= doubleDigits }

var javaDouble = regexp.MustCompile(`^-?(\d{1,7}\.(0|\d{0,20}[1-9])|\d\.(0|\d{0,16}[1-9])E-?\d+)$`)

// mayBeDouble reports whether Java may print a double so.
func mayBeDouble(text string) bool { return javaDouble.MatchString(text) }
