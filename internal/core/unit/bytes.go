package unit

import (
	"math"
	"strconv"
	"strings"
)

// Bytes is a size. Sizes are binary: 1GB and 1GiB are both 2^30 bytes.
type Bytes int64

// Binary multiples.
const (
	KiB Bytes = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
	PiB
)

// ParseBytes reads a size such as 16GB, 16 GiB, 16g, 16Gi, 16.GB or 1.5G.
// Only 0 may go without a unit, since other tools disagree on what 16 means.
func ParseBytes(s string) (Bytes, error) {
	text, err := normalize(s, "16GB")
	if err != nil {
		return 0, err
	}
	number, suffix := cutNumber(text)
	multiple := sizeUnit(suffix)
	switch {
	case number == nil || multiple == 0:
		return 0, refused(s, "is not a size; write a number and B, KB, MB, GB or TB, as in 16GB")
	case suffix == "" && number.Sign() != 0:
		return 0, refused(s, "has no unit; write "+text+"GB or "+text+"MB")
	}
	n, ok := scale(number, int64(multiple))
	if !ok {
		return 0, refused(s, "is too large; check its unit")
	}
	return Bytes(n), nil
}

// sizeUnit returns the multiple that a lower-case suffix stands for, or 0.
func sizeUnit(suffix string) Bytes {
	switch suffix {
	case "", "b", "byte", "bytes":
		return 1
	}
	power := strings.IndexByte("kmgtp", suffix[0])
	switch suffix[1:] {
	case "", "b", "i", "ib":
		if power >= 0 {
			return KiB << (10 * power)
		}
	}
	return 0
}

// String rounds to one decimal of the largest unit that fits, as in "9 GiB" and "79.6 GiB".
func (b Bytes) String() string {
	if -KiB < b && b < KiB {
		return strconv.FormatInt(int64(b), 10) + " B"
	}
	const prefixes = "KMGTP"
	for power := 0; ; power++ {
		tenths := math.Round(float64(b) / float64(KiB<<(10*power)) * 10)
		if math.Abs(tenths) < 10240 || power == len(prefixes)-1 {
			return decimal(int64(tenths), 1) + " " + prefixes[power:power+1] + "iB"
		}
	}
}
