// Package unit gives sizes, durations and CPU counts a type, and reads and
// writes them as people do.
package unit

import "time"

// Bytes is a size. Sizes are binary: 1GB and 1GiB are both 2^30 bytes.
type Bytes int64

// Binary multiples.
const (
	KiB Bytes = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

// Duration is a time.Duration that is a number of seconds in JSON.
type Duration time.Duration

// Std returns d as the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// CPUs counts thousandths of a CPU, and is a number of CPUs in JSON.
type CPUs int64

// CPU is one whole CPU.
const CPU CPUs = 1000
