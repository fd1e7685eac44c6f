package gpu

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// Declare reads a fleet's cards value, such as "A100-40GB:2" or "H100:4,T4", into
// pretend cards. Their UUIDs depend only on the fleet, the model and the index, so
// they survive restarts and select no real card. Its errors are refusals.
func Declare(text, fleet string) ([]Card, error) {
	var cards []Card
	for group := range strings.SplitSeq(strings.ReplaceAll(text, "+", ","), ",") {
		card, count, err := declareGroup(group)
		if err == nil && len(cards)+count > MaxCount {
			err = fmt.Errorf("that is more cards than one machine holds; the limit is %d", MaxCount)
		}
		if err != nil {
			return nil, refuse.Errorf("cards %.80q: %w", text, err)
		}
		for range count {
			card.Pretend = true
			card.Index = len(cards)
			card.UUID = DerivedUUID(fmt.Sprintf("declared\x00%s\x00%s\x00%d", fleet, card.Model, card.Index))
			card.Selector = card.UUID
			cards = append(cards, card)
		}
	}
	return cards, nil
}

// DerivedUUID returns a UUID of the shape NVIDIA uses, which is the same for the same seed.
func DerivedUUID(seed string) string {
	sum := sha256.Sum256([]byte(seed))
	return fmt.Sprintf("GPU-%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}

func declareGroup(group string) (Card, int, error) {
	if strings.TrimSpace(group) == "" {
		return Card{}, 0, errors.New("a group is empty; write a model and a count, as in H100:8, or none")
	}
	spec, err := parseSpec(group)
	switch {
	case err != nil || spec.IsZero():
		return Card{}, 0, err
	case spec.Share > 0:
		return Card{}, 0, fmt.Errorf("a machine has whole cards, not %s of one", shareText(spec.Share))
	case spec.MinMemory != spec.MaxMemory:
		return Card{}, 0, fmt.Errorf("a card has one memory size, not the range %s", spec.memoryText())
	case len(spec.Models) == 0:
		return Card{}, 0, errors.New("it names no model; try H100:8, or MyCard:24GB:2 for a card that croft does not know")
	}
	card, err := declaredCard(spec)
	return card, max(spec.Count, 1), err
}

func declaredCard(spec Spec) (Card, error) {
	model := spec.Models[0]
	parts := parseName(model)
	if known, ok := lookUp(spec); ok && parts.count > 0 {
		return known.card(), nil
	}
	// The same chip with another amount of memory is still its vendor's.
	sibling, chipKnown := lookUp(Spec{Models: []string{strings.Join(parts.words[:parts.count], " ")}})
	size := cmp.Or(spec.MinMemory, parts.memory)
	if size == 0 {
		hint := ""
		if near := refuse.Nearest(model, ModelNames()); near != "" {
			hint = fmt.Sprintf(" did you mean %q? Or", near)
		}
		return Card{}, fmt.Errorf("unknown model %q;%s give its memory, as in %s:24GB:%d", model, hint, model, max(spec.Count, 1))
	}
	vendor := NVIDIA
	if chipKnown {
		vendor = sibling.vendor
	} else if parts.brand == "amd" || parts.brand == "radeon" || parts.brand == "instinct" {
		vendor = AMD
	}
	card := Card{Vendor: cmp.Or(spec.Vendor, vendor), Model: model, Memory: size, Usable: size, Nominal: size}
	// The catalogue has one of an MI250's two dies, and this is the whole module.
	if chipKnown && strings.HasPrefix(sibling.short, "MI250") && size == 2*sibling.soldGiB*unit.GiB {
		card.Units = 2 * sibling.units
	}
	return card, nil
}
