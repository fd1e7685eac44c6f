package gpu

import "github.com/croft/croft/internal/core/unit"

// Matches reports whether c is of the vendor, one of the models and the memory
// size that s names. It does not look at the count or the share.
func (s Spec) Matches(c Card) bool {
	if s.Vendor != "" && s.Vendor != c.Vendor {
		return false
	}
	if (s.MinMemory != 0 || s.MaxMemory != 0) && !s.matchesMemory(c) {
		return false
	}
	if len(s.Models) == 0 {
		return true
	}
	have := parseName(c.Model)
	for _, model := range s.Models {
		if model == c.Model {
			return true
		}
		if want := parseName(model); want.matches(&have, c) {
			return true
		}
	}
	return false
}

func (s Spec) matchesMemory(c Card) bool {
	if s.MinMemory == s.MaxMemory {
		return c.goesBy(s.MinMemory)
	}
	sold := c.Sold()
	return sold > 0 && s.allows(sold)
}

func (s Spec) allows(size unit.Bytes) bool {
	return size >= s.MinMemory && (s.MaxMemory == 0 || size <= s.MaxMemory)
}

// goesBy reports whether size names c's memory: as it is sold, or as the driver reports it.
func (c Card) goesBy(size unit.Bytes) bool {
	return size == c.Sold() || size == c.Memory || size == wholeGiB(c.Memory)
}

// soldSizes are the sizes in GiB, ascending, that cards are sold with.
var soldSizes = [...]unit.Bytes{4, 6, 8, 10, 11, 12, 16, 20, 24, 32, 40, 48, 64, 72, 80, 94, 96, 128, 141, 144, 180, 186, 192, 256, 288}

// Sold returns c's memory as it is advertised: 48 GiB for an L40S that reports 46,068 MiB.
// It is 0 when the memory is unknown.
func (c Card) Sold() unit.Bytes {
	if c.Nominal > 0 {
		return c.Nominal
	}
	rounded := wholeGiB(c.Memory)
	for _, size := range soldSizes {
		if size *= unit.GiB; size >= rounded {
			// ECC takes a sixteenth of a GDDR card, and sizes advertised in decimal lose 7%.
			if c.Memory >= size/100*92 {
				return size
			}
			break
		}
	}
	return rounded
}

// wholeGiB rounds up, except for the few MiB by which some drivers report more than was sold.
func wholeGiB(size unit.Bytes) unit.Bytes {
	const slack = 64 * unit.MiB
	if size <= slack {
		return max(size, 0)
	}
	return ((size-slack-1)/unit.GiB + 1) * unit.GiB
}
