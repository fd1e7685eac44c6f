// Package unit gives sizes, durations and CPU counts a type, and reads and
// writes them as people do.
//
// The parsers' errors are refusals that begin with the quoted value, so a
// caller puts the name of the flag or key in front.
package unit

import (
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode"

	"github.com/croft/croft/internal/core/refuse"
)

// longest bounds the text of an amount, and with it the cost of exact arithmetic.
const longest = 64

// refused makes the error for a value, cutting one too long to repeat.
func refused(value, why string) error { return refuse.Errorf("%.64q %s", value, why) }

// normalize prepares an amount for parsing, and refuses what no kind of amount allows.
func normalize(s, example string) (string, error) {
	text := strings.ToLower(strings.TrimSpace(s))
	switch {
	case text == "":
		return "", refused(s, "is empty; write something like "+example)
	case len(text) > longest:
		return "", refused(s, "is too long; write something like "+example)
	case text[0] == '-':
		return "", refused(s, "is negative; write something like "+example)
	case strings.Contains(text, ","):
		return "", refused(s, "has a comma; write decimals with a point, and thousands with no separator")
	}
	return text, nil
}

// cutDigits splits s after its leading digits.
func cutDigits(s string) (digits, rest string) {
	rest = strings.TrimLeft(s, "0123456789")
	return s[:len(s)-len(rest)], rest
}

// cutNumber splits off a leading decimal number, or gives nil. It drops the
// spaces before a unit, and the dot that Nextflow writes there, as in 16.GB.
func cutNumber(s string) (number *big.Rat, rest string) {
	whole, rest := cutDigits(s)
	fraction := ""
	if after, ok := strings.CutPrefix(rest, "."); ok {
		if digits, tail := cutDigits(after); digits != "" {
			fraction, rest = digits, tail
		}
	}
	if whole+fraction == "" {
		return nil, s
	}
	number, _ = new(big.Rat).SetString("0" + whole + "." + fraction + "0")
	return number, strings.TrimLeftFunc(strings.TrimPrefix(rest, "."), unicode.IsSpace)
}

// scale multiplies and rounds away from zero, so that a small amount never
// becomes the zero that means "not asked for". It reports whether the result fits.
func scale(number *big.Rat, by int64) (int64, bool) {
	product := new(big.Int).Mul(number.Num(), big.NewInt(by))
	whole, left := product.QuoRem(product, number.Denom(), new(big.Int))
	whole.Add(whole, big.NewInt(int64(left.Sign())))
	return whole.Int64(), whole.IsInt64()
}

// decimal writes n / 10^places exactly, with no trailing zeros.
func decimal(n int64, places int) string {
	digits, negative := strings.CutPrefix(strconv.FormatInt(n, 10), "-")
	digits = strings.Repeat("0", max(0, places+1-len(digits))) + digits
	text := digits[:len(digits)-places]
	if fraction := strings.TrimRight(digits[len(digits)-places:], "0"); fraction != "" {
		text += "." + fraction
	}
	if negative {
		return "-" + text
	}
	return text
}

// unmarshal sets *into to a JSON number times by. Like encoding/json, it ignores null.
func unmarshal(data []byte, into *int64, by int64, what string) error {
	text := string(data)
	if text == "null" {
		return nil
	}
	// The float is only a gate: it keeps huge exponents from exact arithmetic.
	rough, err := strconv.ParseFloat(text, 64)
	if err != nil || len(text) > longest {
		return refused(text, "is not a number of "+what)
	}
	// Well within a float's precision, a whole result is exact. Listings read thousands of those.
	const exactBelow, slack = 1 << 46, 0.02
	if scaled := rough * float64(by); math.Abs(scaled) < exactBelow && math.Abs(scaled-math.Round(scaled)) < slack && (rough == 0 || math.Abs(scaled) >= 1) {
		*into = int64(math.Round(scaled))
		return nil
	}
	number, ok := new(big.Rat).SetString(text)
	if !ok {
		return refused(text, "is not a number of "+what)
	}
	n, ok := scale(number, by)
	if !ok {
		return refused(text, "is too many "+what)
	}
	*into = n
	return nil
}

// Thousands writes n with commas, as in "2,000".
func Thousands(n int) string {
	text := strconv.Itoa(n)
	for at := len(text) - 3; at > 0 && text[at-1] != '-'; at -= 3 {
		text = text[:at] + "," + text[at:]
	}
	return text
}

// Count writes n of a noun, as in "1 task", "2,000 tasks" and "3 retries".
func Count(n int, noun string) string {
	ends := func(suffix string) bool { return strings.HasSuffix(noun, suffix) }
	switch {
	case n == 1:
	case ends("s") || ends("x") || ends("ch") || ends("sh"):
		noun += "es"
	case ends("y") && !ends("ay") && !ends("ey") && !ends("oy"):
		noun = strings.TrimSuffix(noun, "y") + "ies"
	default:
		noun += "s"
	}
	return Thousands(n) + " " + noun
}
