package gpu

import (
	"fmt"
	"strings"

	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// IsZero reports whether r is a CPU task's.
func (r Request) IsZero() bool { return r.Spec.IsZero() && r.Memory == 0 && r.Units == 0 }

// Cards returns how many cards r touches. A share touches one.
func (r Request) Cards() int {
	if r.IsZero() {
		return 0
	}
	return max(r.Count, 1)
}

// Shared reports whether r asks for only part of a card.
func (r Request) Shared() bool { return r.Share > 0 || r.Memory > 0 }

// Bytes returns how much of c's usable memory r takes: all of it unless r is shared.
// Shares round down, so those that add up to 1 always fit one card.
func (r Request) Bytes(c Card) unit.Bytes {
	switch {
	case r.Memory > 0:
		return r.Memory
	case r.Share > 0:
		share := unit.Bytes(r.Share)
		return c.Usable/whole*share + c.Usable%whole*share/whole
	case r.IsZero():
		return 0
	}
	return c.Usable
}

// Accepts reports whether c, when empty, could serve r. A card whose units are
// unknown does not serve a request for units.
func (r Request) Accepts(c Card) bool {
	return c.Units >= r.Units && r.Memory <= c.Usable && r.Matches(c)
}

// Validate refuses a request that no farm could serve.
func (r Request) Validate() error {
	switch {
	case r.Count < 0 || r.Share < 0 || r.MinMemory < 0 || r.MaxMemory < 0:
		return refuse.Errorf("--gpu cannot be negative")
	case r.Memory < 0:
		return refuse.Errorf("--gpu-mem cannot be negative")
	case r.Units < 0:
		return refuse.Errorf("--gpu-units cannot be negative")
	case r.Count > MaxCount:
		return refuse.Errorf("%d is more cards than one machine holds; the limit is %d", r.Count, MaxCount)
	case r.Share >= whole:
		return refuse.Errorf("a share must be less than one card, not %s; give a count for whole cards", shareText(r.Share))
	case r.Share > 0 && r.Count > 0:
		return refuse.Errorf("--gpu has both a count (%d) and a share (%s); keep one", r.Count, shareText(r.Share))
	case r.Vendor != "" && r.Vendor != NVIDIA && r.Vendor != AMD:
		return refuse.Errorf("unknown GPU vendor %q%s", r.Vendor, refuse.Hint(string(r.Vendor), []string{string(NVIDIA), string(AMD)}))
	case r.Memory > 0 && r.Count > 1:
		return refuse.Errorf("--gpu-mem asks for part of one card, but --gpu asks for %d cards; for whole cards of that size, use --gpu %d:%s.. alone",
			r.Count, r.Count, sizeText(r.Memory))
	case r.Memory > 0 && r.Share > 0:
		return refuse.Errorf("--gpu-mem %s and --gpu %s both say how much of a card to take; keep one", sizeText(r.Memory), shareText(r.Share))
	case r.MaxMemory > 0 && r.Memory > r.MaxMemory:
		return refuse.Errorf("--gpu-mem %s cannot fit a card of at most %s; lower it or allow larger cards", sizeText(r.Memory), sizeText(r.MaxMemory))
	}
	if err := r.contradiction(); err != nil {
		return refuse.Errorf("GPU request %.80q: %w", r.Spec.String(), err)
	}
	return nil
}

// String describes r in a short phrase, such as "2 × H100" or "9 GiB of a GPU".
func (r Request) String() string {
	if r.IsZero() {
		return "no GPU"
	}
	card := strings.Join(r.Models, " or ")
	if card == "" {
		card = strings.TrimSpace(r.Vendor.Name() + " GPU")
	}
	var phrase string
	switch {
	case r.Memory > 0:
		phrase = r.Memory.String() + " of " + withArticle(card)
	case r.Share > 0:
		phrase = shareText(r.Share) + " of " + withArticle(card)
	case len(r.Models) > 0:
		phrase = fmt.Sprintf("%d × %s", r.Cards(), card)
	case r.Cards() > 1:
		phrase = fmt.Sprintf("%d %ss", r.Cards(), card)
	default:
		phrase = "1 " + card
	}
	phrase += r.sizePhrase()
	if r.Units > 0 {
		phrase += fmt.Sprintf(" with %d or more compute units", r.Units)
	}
	return phrase
}

func (s Spec) sizePhrase() string {
	switch {
	case s.MinMemory == 0 && s.MaxMemory == 0:
		return ""
	case s.MinMemory == s.MaxMemory:
		return " of " + s.MinMemory.String()
	case s.MaxMemory == 0:
		return " of " + s.MinMemory.String() + " or more"
	case s.MinMemory == 0:
		return " of " + s.MaxMemory.String() + " or less"
	}
	return " of " + s.MinMemory.String() + " to " + s.MaxMemory.String()
}

// withArticle chooses by the sound of the first letter, since models are spelt out: an H100, a T4.
func withArticle(card string) string {
	if strings.ContainsAny(card[:1], "AEFHILMNORSXaefhilmnorsx8") {
		return "an " + card
	}
	return "a " + card
}
