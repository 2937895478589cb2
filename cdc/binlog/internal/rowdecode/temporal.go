package rowdecode

import (
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
)

func (s *storage) appendTemporal(text, data []byte) []byte {
	switch s.typ {
	case mysql.MYSQL_TYPE_YEAR:
		if data[0] == 0 {
			return append(text, '0')
		}
		return strconv.AppendUint(text, 1900+uint64(data[0]), 10)
	case mysql.MYSQL_TYPE_DATE:
		n := mysql.FixedLengthInt(data)
		return appendDate(text, n>>9, n>>5&15, n&31)
	case mysql.MYSQL_TYPE_DATETIME2:
		n := mysql.BFixedLengthInt(data[:5]) &^ (1 << 39) // the sign, which is never negative
		text = append(appendDate(text, n>>22/13, n>>22%13, n>>17&31), ' ')
		return s.appendFraction(appendClock(text, n>>12&31, n>>6&63, n&63), mysql.BFixedLengthInt(data[5:]))
	case mysql.MYSQL_TYPE_TIMESTAMP2:
		return s.appendFraction(appendTimestamp(text, mysql.BFixedLengthInt(data[:4]), mysql.BFixedLengthInt(data[4:]) == 0), mysql.BFixedLengthInt(data[4:]))
	case mysql.MYSQL_TYPE_TIME2:
		return s.appendTime(text, data)
	default:
		return s.appendOldTemporal(text, mysql.FixedLengthInt(data))
	}
}

// appendTime reads one signed number, clock and fraction together, stored with half its range added.
func (s *storage) appendTime(text, data []byte) []byte {
	text, n := appendSign(text, int64(mysql.BFixedLengthInt(data))-1<<(8*len(data)-1))
	fractionBits := 8 * (len(data) - 3)
	clock := n >> fractionBits
	return s.appendFraction(appendClock(text, clock>>12, clock>>6&63, clock&63), n&(1<<fractionBits-1))
}

// appendOldTemporal reads the formats from before MySQL 5.6, which MariaDB tables may still have.
func (s *storage) appendOldTemporal(text []byte, n uint64) []byte {
	switch s.typ {
	case mysql.MYSQL_TYPE_TIMESTAMP:
		return appendTimestamp(text, n, true)
	case mysql.MYSQL_TYPE_DATETIME:
		text, n = append(appendDate(text, n/1e10, n/1e8%100, n/1e6%100), ' '), n%1e6
	default:
		text, n = appendSign(text, int64(n<<40)>>40)
	}
	return appendClock(text, n/1e4, n/100%100, n%100)
}

func appendSign(text []byte, n int64) (signed []byte, magnitude uint64) {
	if n < 0 {
		return append(text, '-'), uint64(-n)
	}
	return text, uint64(n)
}

func appendTimestamp(text []byte, seconds uint64, whole bool) []byte {
	if seconds == 0 && whole {
		return append(text, "0000-00-00 00:00:00"...)
	}
	return time.Unix(int64(seconds), 0).UTC().AppendFormat(text, time.DateTime)
}

func appendDate(text []byte, year, month, day uint64) []byte {
	return appendPairs(append(text, digit(year/1000), digit(year/100)), year, month, day, '-')
}

func appendClock(text []byte, hours, minutes, seconds uint64) []byte {
	if hours >= 100 {
		text = strconv.AppendUint(text, hours/100, 10)
	}
	return appendPairs(text, hours, minutes, seconds, ':')
}

// appendPairs appends the last two digits of three numbers.
func appendPairs(text []byte, a, b, c uint64, between byte) []byte {
	return append(text, digit(a/10), digit(a), between, digit(b/10), digit(b), between, digit(c/10), digit(c))
}

func digit(n uint64) byte { return '0' + byte(n%10) }

// appendFraction takes the fraction as it is stored, with an even number of digits.
func (s *storage) appendFraction(text []byte, fraction uint64) []byte {
	if s.scale == 0 {
		return text
	}
	if s.scale%2 == 1 {
		fraction /= 10
	}
	return appendDigits(append(text, '.'), fraction, s.scale)
}
