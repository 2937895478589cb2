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

var decimalText = regexp.MustCompile(`^(-?)(\d{1,100})(?:\.(\d{1,100}))?(?:[eE]([-+]?\d{1,2}))?$`)

func parseDecimal(text string) (decimal, bool) {
	parts := decimalText.FindStringSubmatch(text)
	if parts == nil {
		return decimal{}, false
	}
	exponent, _ := strconv.Atoi(parts[4]) // 0 if there is none
	return decimal{negative: parts[1] != "", digits: parts[2] + parts[3], exponent: exponent - len(parts[3])}, true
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

// survivesDouble reports whether no other number of some scale becomes the same double.
func (d decimal) survivesDouble(scale int) bool { return d.width(scale) <= 15 }

var javaDouble = regexp.MustCompile(`^-?(\d{1,7}\.(0|\d{0,20}[1-9])|\d\.(0|\d{0,16}[1-9])E-?\d+)$`)

// mayBeDouble reports whether Java may print a double so.
func mayBeDouble(text string) bool { return javaDouble.MatchString(text) }
