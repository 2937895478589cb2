package spelling

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/cdc/topics/internal/envelope"
	"github.com/rebuilder/rebuilder/internal/schema"
)

func (c *Column) isDate() bool {
	return c.Type == schema.Date || c.Type == schema.DateTime || c.Type == schema.Timestamp
}

func (c *Column) zeroDate() string {
	if c.Type == schema.Date {
		return "0000-00-00"
	}
	text, _ := c.withFraction("0000-00-00 00:00:00", "")
	return text
}

func isEpoch(v cdc.Value) bool {
	clock, ok := strings.CutPrefix(v.Data, "1970-01-01")
	return ok && strings.Trim(clock, " :.0") == ""
}

// withFraction appends as many digits as the column has. It reports false if the fraction needs more.
func (c *Column) withFraction(text, fraction string) (string, bool) {
	fraction = strings.TrimRight(fraction, "0")
	if c.Scale == 0 || len(fraction) > c.Scale {
		return text, fraction == ""
	}
	return text + "." + fraction + strings.Repeat("0", c.Scale-len(fraction)), true
}

var (
	dateText  = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:\d\d)?(?:\.(\d{1,9}))?)?Z?$`)
	clockText = regexp.MustCompile(`^(-?\d{2,3}:\d\d)(:\d\d)?(?:\.(\d{1,9}))?Z?$`)
)

func (r *reading) date() {
	if !r.quoted {
		r.countedDate()
		return
	}
	parts := dateText.FindStringSubmatch(r.text)
	switch {
	case parts == nil || (parts[2] == "") != (r.Type == schema.Date):
	case r.Type == schema.Timestamp && r.Format == envelope.Canal && parts[1] != "0000-00-00": // It is in the zone of Canal's machine.
	case r.Type == schema.Timestamp && r.Format == envelope.Debezium && !strings.HasSuffix(r.text, "Z"): // A site's own converter has chosen a zone.
	case r.Type == schema.Date:
		r.addDate(parts[1], "", "")
	default:
		r.addDate(parts[1], " "+parts[2]+orZeroSeconds(parts[3]), parts[4])
	}
}

func orZeroSeconds(seconds string) string { return seconds + ":00"[len(seconds):] }

// addDate also adds the dates that producers turn into this one.
func (r *reading) addDate(day, clock, fraction string) {
	text, ok := r.withFraction(day+clock, fraction)
	if !ok {
		return
	}
	r.add(text)
	switch {
	case r.Format == envelope.Debezium && day[:4] == "2001" && r.Type != schema.Timestamp: // It takes the year 1, which many languages write for no date, for 2001.
		r.addAlike(cdc.Value{Kind: cdc.Text, Data: "0" + text[1:]})
	case r.Format == envelope.Maxwell && day >= "1582-10-15" && day <= "1582-10-24": // Java's calendar lacks the ten days before these.
		r.addAlike(cdc.Value{Kind: cdc.Text, Data: text[:8] + string(text[8]-1) + text[9:]})
	}
}

// units returns those in which Debezium may have counted a time.
func (r *reading) units() []time.Duration {
	switch {
	case r.Hint.Name == "":
		return []time.Duration{time.Millisecond, time.Microsecond, time.Nanosecond}
	case strings.HasPrefix(r.Hint.Name, "Micro"):
		return []time.Duration{time.Microsecond}
	case strings.HasPrefix(r.Hint.Name, "Nano"):
		return []time.Duration{time.Nanosecond}
	}
	return []time.Duration{time.Millisecond}
}

// firstDay and lastDay are those of the years 0 to 9999, counted from 1970.
const firstDay, lastDay, daySeconds = -719528, 2932896, 24 * 60 * 60

// countedDate reads Debezium's days since 1970, or its count of some unit.
func (r *reading) countedDate() {
	n, err := strconv.ParseInt(r.text, 10, 64)
	if err != nil || r.Format != envelope.Debezium || r.Type == schema.Timestamp {
		return
	}
	if r.Type == schema.Date {
		if n >= firstDay && n <= lastDay {
			r.addDate(time.Unix(n*daySeconds, 0).UTC().Format(time.DateOnly), "", "")
		}
		return
	}
	for _, unit := range r.units() {
		perSecond := int64(time.Second / unit)
		if seconds := n / perSecond; seconds < firstDay*daySeconds || seconds >= (lastDay+1)*daySeconds {
			continue
		}
		if r.losesDigits(unit) {
			r.giveUp()
			return
		}
		t := time.Unix(n/perSecond, n%perSecond*int64(unit)).UTC()
		r.addDate(t.Format(time.DateOnly), t.Format(" 15:04:05"), nineDigits(t.Nanosecond()))
	}
}

func (r *reading) losesDigits(unit time.Duration) bool {
	return unit == time.Millisecond && r.Scale > 3
}

func nineDigits(nanoseconds int) string { return strconv.Itoa(1e9 + nanoseconds)[1:] }

func (r *reading) clock() {
	switch {
	case r.Format == envelope.Maxwell: // It shifts the time by its machine's zone, and wraps it round at 24 hours.
	case !r.quoted:
		r.countedClock()
	default:
		r.writtenClock()
	}
}

func (r *reading) writtenClock() {
	parts := clockText.FindStringSubmatch(r.text)
	if parts == nil {
		return
	}
	text, ok := r.withFraction(parts[1]+orZeroSeconds(parts[2]), parts[3])
	if !ok {
		return
	}
	if r.add(text); r.Format == envelope.Debezium && strings.Trim(text, "0:.") == "" { // Its ISO mode writes both ends of the day alike.
		r.addAlike(cdc.Value{Kind: cdc.Text, Data: "24" + text[2:]})
	}
}

func (r *reading) countedClock() {
	n, err := strconv.ParseInt(r.text, 10, 64)
	if err != nil || r.Format != envelope.Debezium {
		return
	}
	for _, unit := range r.units() {
		least, most := -839*time.Hour, 839*time.Hour
		if unit == time.Millisecond { // That mode has only times of day.
			least, most = 0, 24*time.Hour
		}
		switch {
		case n < int64(least/unit) || n > int64(most/unit):
		case r.losesDigits(unit):
			r.giveUp()
			return
		default:
			r.addClock(time.Duration(n) * unit)
		}
	}
}

func (r *reading) addClock(d time.Duration) {
	text := time.Time{}.Add(d.Abs()).Format(":04:05")
	if text = strconv.Itoa(int(d.Abs()/time.Hour)) + text; d.Abs() < 10*time.Hour {
		text = "0" + text
	}
	if d < 0 {
		text = "-" + text
	}
	if text, ok := r.withFraction(text, nineDigits(int(d.Abs()%time.Second))); ok {
		r.add(text)
	}
}
