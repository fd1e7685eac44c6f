package unit

import (
	"fmt"
	"math"
	"math/big"
	"strings"
	"time"
	"unicode"
)

// Duration is a time.Duration that is a number of seconds in JSON.
type Duration time.Duration

const day = 24 * time.Hour

const notDuration = "is not a duration; write something like 90m, 1h 30m, 2d or 01:30:00"

// Std returns d as the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// ParseDuration reads a duration with units, such as 90m, 1h 30m, 1.5h, 2.h or
// 30 min, or one of Slurm's clocks: 01:30:00 and 1-12:00:00. It refuses a bare
// number other than 0, and 10:30, since other tools disagree on what they mean.
func ParseDuration(s string) (Duration, error) {
	text, err := normalize(s, "90m or 2h")
	if err != nil {
		return 0, err
	}
	if number, rest := cutNumber(text); number != nil && rest == "" {
		if number.Sign() == 0 {
			return 0, nil
		}
		return 0, refused(s, fmt.Sprintf("has no unit; write %[1]ss, %[1]sm or %[1]sh", text))
	}
	read := readUnits
	if strings.Contains(text, ":") {
		read = readClock
	}
	total, why := read(text)
	if why != "" {
		return 0, refused(s, why)
	}
	n, ok := scale(total, 1)
	if !ok {
		return 0, refused(s, "is too long a time; check its unit")
	}
	return Duration(n), nil
}

// readUnits adds up numbers with units, in nanoseconds, or says why it cannot.
func readUnits(text string) (total *big.Rat, why string) {
	total = new(big.Rat)
	for text != "" {
		number, rest := cutNumber(text)
		after := strings.TrimLeftFunc(rest, unicode.IsLetter)
		each := timeUnit(rest[:len(rest)-len(after)])
		if number == nil || each == 0 {
			return nil, notDuration
		}
		total.Add(total, number.Mul(number, big.NewRat(int64(each), 1)))
		text = strings.TrimLeftFunc(after, unicode.IsSpace)
	}
	return total, ""
}

// timeUnit returns the length of a lower-case unit, or 0.
func timeUnit(name string) time.Duration {
	switch name {
	case "ns":
		return time.Nanosecond
	case "us", "µs", "μs":
		return time.Microsecond
	case "ms", "msec", "milli", "millis", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "week", "weeks":
		return 7 * day
	}
	return 0
}

// readClock is readUnits for H:MM:SS, D-H:MM:SS and D-H:MM.
func readClock(text string) (total *big.Rat, why string) {
	days, clock, hasDays := strings.Cut(text, "-")
	if !hasDays {
		days, clock = "0", text
	}
	fields := append([]string{days}, strings.Split(clock, ":")...)
	if len(fields) != 3 && len(fields) != 4 {
		return nil, notDuration
	}
	var spelled string
	for i, field := range fields {
		if digits, rest := cutDigits(field); digits == "" || rest != "" {
			return nil, notDuration
		}
		spelled += field + "dhms"[i:i+1]
	}
	if len(fields) == 3 && !hasDays {
		return nil, fmt.Sprintf("is ambiguous; write %[1]sh%[2]sm or %[1]sm%[2]ss", fields[1], fields[2])
	}
	return readUnits(spelled)
}

// String rounds to two units at most, as in "2h", "1h 30m", "4.2s" and "12ms".
func (d Duration) String() string {
	t := d.Std()
	if t < 0 {
		return "-" + Duration(-max(t, -math.MaxInt64)).String()
	}
	switch {
	case t < time.Microsecond:
		return t.String()
	case t.Round(time.Microsecond) < time.Millisecond:
		return t.Round(time.Microsecond).String()
	case t.Round(time.Millisecond) < time.Second:
		return t.Round(time.Millisecond).String()
	case t < 10*time.Second:
		return t.Round(time.Second / 10).String()
	case t.Round(time.Second) < time.Minute:
		return t.Round(time.Second).String()
	case t.Round(time.Second) < time.Hour:
		return twoUnits(t, time.Minute, "m", time.Second, "s")
	case t.Round(time.Minute) < day:
		return twoUnits(t, time.Hour, "h", time.Minute, "m")
	}
	return twoUnits(t, day, "d", time.Hour, "h")
}

func twoUnits(t, large time.Duration, largeName string, small time.Duration, smallName string) string {
	t = t.Round(small)
	text := fmt.Sprintf("%d%s", t/large, largeName)
	if rest := t % large / small; rest > 0 {
		text += fmt.Sprintf(" %d%s", rest, smallName)
	}
	return text
}

// MarshalJSON implements json.Marshaler.
func (d Duration) MarshalJSON() ([]byte, error) { return []byte(decimal(int64(d), 9)), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (d *Duration) UnmarshalJSON(data []byte) error {
	return unmarshal(data, (*int64)(d), int64(time.Second), "seconds")
}
