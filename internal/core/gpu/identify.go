package gpu

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/unit"
)

// Listing is a card as a price list describes it. Only Name is needed.
type Listing struct {
	Name string
	// Memory is that of one whole card, as sold or as reported.
	Memory unit.Bytes
	Vendor Vendor
	// Form is "SXM", "PCIe" or "NVL", as FormIn finds it. A form in Name wins.
	Form string
}

// Identify returns the card that a listing means. Every spelling of one card gets the
// same Model, which ParseSpec accepts: "H100 80GB HBM3", "H100_NVLINK_80GB" and
// "H100 SXM" are H100-SXM. What a listing leaves open stays open, so "A100" alone has
// no form and no memory. A card that is not in the catalogue keeps its name, and known is false.
func Identify(l Listing) (card Card, known bool) {
	n := parseName(l.Name)
	n.dropMarketing()
	if n.form == anyForm {
		n.form = parseName(l.Form).form
	}
	chips := sameChip(&n, l.Vendor)
	size := cmp.Or(l.Memory, n.memory)
	if len(chips) == 0 {
		return stranger(l.Name, cmp.Or(l.Vendor, n.vendor()), size), false
	}
	// The GH200's name has its host's 480 GB in it.
	if l.Memory == 0 && size > soldSizes[len(soldSizes)-1]*unit.GiB {
		size = 0
	}
	forms := varies(chips, product.form)
	fits := slices.DeleteFunc(slices.Clone(chips), func(p product) bool {
		return size > 0 && !p.listedAs(size) || forms && n.form != anyForm && p.form() != n.form
	})
	if len(fits) == 0 { // a known chip in a build that the catalogue lacks, such as a 48 GB RTX 4090
		card = stranger("", chips[0].vendor, size)
		if !forms {
			n.form = anyForm
		}
		card.Model = canonical(chips[0], card.Nominal, n.form)
		return card, true
	}
	// Sellers say so when a card is an NVL.
	if plain := slices.DeleteFunc(slices.Clone(fits), isNVL); len(plain) > 0 {
		fits = plain
	}
	return blend(chips, fits), true
}

// blend makes a card of what all the products in fits have in common.
func blend(chips, fits []product) Card {
	first := fits[0]
	card := first.card()
	card.Usable = first.usable()
	for _, p := range fits[1:] {
		card.Usable, card.Units = min(card.Usable, p.usable()), min(card.Units, p.units)
	}
	sold := func(p product) unit.Bytes { return p.soldGiB }
	if varies(fits, sold) {
		card.Memory, card.Usable, card.Nominal = 0, 0, 0
	}
	size, mounting := unit.Bytes(0), anyForm
	if varies(slices.DeleteFunc(slices.Clone(chips), isNVL), sold) {
		size = card.Nominal
	}
	if varies(chips, product.form) && !varies(fits, product.form) {
		mounting = first.form()
	}
	card.Model = canonical(first, size, mounting)
	return card
}

func isNVL(p product) bool { return p.form() == nvl }

func varies[T comparable](products []product, of func(product) T) bool {
	return slices.ContainsFunc(products, func(p product) bool { return of(p) != of(products[0]) })
}

func canonical(p product, size unit.Bytes, mounting form) string {
	parts := slices.DeleteFunc(strings.Split(p.short, "-"), func(part string) bool {
		return strings.HasSuffix(part, "GB") || part == "PCIe" || part == "NVL"
	})
	if size > 0 {
		parts = append(parts, fmt.Sprintf("%dGB", int64(size/unit.GiB)))
	}
	// An H200 is an SXM card unless its name says otherwise.
	if bare := parseName(parts[0]); mounting != anyForm && mounting != bare.mounting() {
		parts = append(parts, [...]string{sxm: "SXM", pcie: "PCIe", nvl: "NVL"}[mounting])
	}
	return strings.Join(parts, "-")
}

// sameChip returns the products that differ from n in memory or form at most.
func sameChip(n *name, vendor Vendor) []product {
	var chips []product
	for _, p := range &catalogue {
		have := parseName(p.short)
		// "Radeon PRO W7900" and "W7900" are one card, but a bare number needs its variant.
		sameVariant := n.variants == have.variants || !allDigits(have.words[0]) && n.brand == "radeon"
		if !n.overflow && slices.Equal(n.words[:n.count], have.words[:have.count]) && sameVariant &&
			(n.series == "" || have.series == "" || n.series == have.series) && (vendor == "" || vendor == p.vendor) {
			chips = append(chips, p)
		}
	}
	return chips
}

func stranger(model string, vendor Vendor, size unit.Bytes) Card {
	card := Card{Model: strings.Join(strings.Fields(strings.ReplaceAll(model, "_", " ")), "-"), Vendor: vendor, Memory: size}
	card.Nominal = card.Sold()
	card.Usable = min(size, likelyUsable(card.Nominal))
	return card
}

// vendor is the maker that a name gives away, or "".
func (n *name) vendor() Vendor {
	switch {
	case n.brand == "amd" || n.brand == "radeon" || n.brand == "instinct" || n.series == "rx",
		len(n.words[0]) > 2 && n.words[0][:2] == "mi" && isDigit(n.words[0][2]):
		return AMD
	case n.brand != "" || n.series != "",
		len(n.words[0]) > 1 && strings.IndexByte("abhklmptv", n.words[0][0]) >= 0 && allDigits(n.words[0][1:]):
		return NVIDIA
	}
	return ""
}

// dropMarketing removes the words with which sellers tell apart editions of one card.
func (n *name) dropMarketing() {
	kept := slices.DeleteFunc(n.words[:n.count], isMarketing)
	n.count = len(kept)
	// Vast.ai writes a 4080 SUPER as 4080S.
	if number, ok := strings.CutSuffix(n.words[0], "s"); ok && isModelNumber(number) {
		n.words[0] = number
		n.addOther("super")
	}
}

func isMarketing(word string) bool {
	switch word {
	case "blackwell", "server", "workstation", "ws", "s", "q", "oam", "ac", "mega", "tensor", "core":
		return true
	}
	return false
}

// FormIn finds how a card is mounted in free text such as gpu_1x_h100_pcie, or gives "".
func FormIn(text string) (found string) {
	for i := range len(text) {
		starts := func(word string) bool {
			return len(text)-i >= len(word) && strings.EqualFold(text[i:i+len(word)], word)
		}
		switch c := text[i] | ('a' - 'A'); {
		case c == 'p' && starts("pcie"):
			return "PCIe"
		case c == 's' && starts("sxm"), c == 'h' && starts("hbm3"):
			return "SXM"
		case c == 'n' && starts("nvlink"): // unless a form follows, since PCIe cards can be bridged
			found = "SXM"
		case c == 'n' && starts("nvl"):
			return "NVL"
		}
	}
	return found
}

func (p product) form() form {
	n := parseName(p.model)
	return n.mounting()
}

// listedAs allows for lists that give the reported size, which is up to 8% below the sold one, or a little above.
func (p product) listedAs(size unit.Bytes) bool {
	sold := p.soldGiB * unit.GiB
	return size >= sold/100*92 && size <= sold/100*107
}

// usable errs on the low side where the catalogue has no capture of p: it is the
// least among captured cards of the same size and kind.
func (p product) usable() unit.Bytes {
	if p.totalMiB > 0 {
		return p.card().Usable
	}
	least := unit.Bytes(0)
	for _, other := range &catalogue {
		if other.totalMiB > 0 && other.soldGiB == p.soldGiB && strings.Contains(other.model, "GeForce") == strings.Contains(p.model, "GeForce") {
			least = min(cmp.Or(least, other.card().Usable), other.card().Usable)
		}
	}
	return cmp.Or(least, likelyUsable(p.soldGiB*unit.GiB))
}

// likelyUsable takes off a sixteenth for ECC, which the large cards do not pay out of their sold size.
func likelyUsable(sold unit.Bytes) unit.Bytes {
	if sold >= 64*unit.GiB {
		return sold - sold/32
	}
	return sold - sold/16
}

// Listed returns s with each model also spelt as Identify spells it, where s
// has words that Identify drops, such as "Blackwell Server Edition".
func (s Spec) Listed() Spec {
	s.Models = slices.Clone(s.Models)
	for _, model := range s.Models {
		if card, known := Identify(Listing{Name: model}); known && !(Spec{Models: []string{model}}).Matches(card) {
			s.Models = append(s.Models, card.Model)
		}
	}
	return s
}
