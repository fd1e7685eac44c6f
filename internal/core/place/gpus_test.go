package place

import (
	"math"
	"testing"

	"github.com/croft/croft/internal/core/unit"
)

func TestTheSlicesThatFillACardCountAsOne(t *testing.T) {
	for _, gib := range []unit.Bytes{4, 9, 18} {
		n := node("n", "A100-40GB:1", sliced)
		held := 0.0
		for p, fits := Best([]*Node{n}, memory(gib)); fits; p, fits = Best([]*Node{n}, memory(gib)) {
			n.Take(p)
			held += p.GPUs()
		}
		if math.Abs(held-1) > 1e-4 {
			t.Errorf("a card full of slices for %d GiB counts as %v", gib, held)
		}
	}
}
