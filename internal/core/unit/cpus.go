package unit

import "strings"

// CPUs counts thousandths of a CPU, and is a number of CPUs in JSON.
type CPUs int64

// CPU is one whole CPU.
const CPU CPUs = 1000

// ParseCPUs reads a number of CPUs such as 2 or 0.5, or Kubernetes's 500m.
func ParseCPUs(s string) (CPUs, error) {
	text, err := normalize(s, "2 or 0.5")
	if err != nil {
		return 0, err
	}
	number, suffix := cutNumber(text)
	if number != nil && strings.HasPrefix(suffix, "e") {
		// Programs that write JSON may give an exponent.
		var cpus CPUs
		err := cpus.UnmarshalJSON([]byte(text))
		return cpus, err
	}
	if number == nil || (suffix != "" && suffix != "m") {
		return 0, refused(s, "is not a number of CPUs; write something like 2 or 0.5")
	}
	each := CPU
	if suffix == "m" {
		each = 1
	}
	n, ok := scale(number, int64(each))
	if !ok {
		return 0, refused(s, "is too many CPUs")
	}
	return CPUs(n), nil
}

// String writes the bare number, as in "2" and "0.5".
func (c CPUs) String() string { return decimal(int64(c), 3) }

// Phrase writes the number with its noun, as in "1 CPU" and "2 CPUs".
func (c CPUs) Phrase() string {
	if c == CPU {
		return "1 CPU"
	}
	return c.String() + " CPUs"
}

// MarshalJSON implements json.Marshaler.
func (c CPUs) MarshalJSON() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (c *CPUs) UnmarshalJSON(data []byte) error {
	return unmarshal(data, (*int64)(c), int64(CPU), "CPUs")
}
