package rowdecode

import "github.com/go-mysql-org/go-mysql/mysql"

// A DECIMAL is stored in groups of nine digits, counted outwards from the point,
// each a big-endian number. The first bit is set unless the value is negative,
// in which case every bit is inverted.
const groupDigits = 9

// decimalSize returns the bytes taken by the digits on one side of the point.
func decimalSize(digits int) int {
	return digits/groupDigits*4 + min((digits%groupDigits+1)/2, 4)
}

func appendDecimal(text, data []byte, precision, scale int) []byte {
	var plainRoom, digitRoom [96]byte
	plain := append(plainRoom[:0], data...)
	plain[0] ^= 0x80
	if plain[0]&0x80 != 0 {
		text = append(text, '-')
		for i := range plain {
			plain[i] = ^plain[i]
		}
	}
	digits, whole := append(digitRoom[:0], '0'), precision-scale
	for left := whole; left > 0; {
		n := (left-1)%groupDigits + 1
		digits, plain = appendGroup(digits, plain, n)
		left -= n
	}
	for len(digits) > 1 && digits[0] == '0' {
		digits = digits[1:]
	}
	text = append(text, digits...)
	if scale > 0 {
		text = append(text, '.')
	}
	for left := scale; left > 0; left -= groupDigits {
		text, plain = appendGroup(text, plain, min(left, groupDigits))
	}
	return text
}

func appendGroup(text, data []byte, digits int) (longer, rest []byte) {
	size := decimalSize(digits)
	return appendDigits(text, mysql.BFixedLengthInt(data[:size]), digits), data[size:]
}

// appendDigits appends the last digits of n, with leading zeros.
func appendDigits(text []byte, n uint64, digits int) []byte {
	text = append(text, "000000000"[:digits]...)
	for i := len(text) - 1; i >= len(text)-digits; i-- {
		text[i], n = '0'+byte(n%10), n/10
	}
	return text
}
