package farm

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/place"
)

// maxProfiles bounds the work of every placement on a card.
const maxProfiles = 64

// Sliced returns how the fleet cuts a card, or nil if the card is used whole or by shares of its memory.
func (f Fleet) Sliced(card gpu.Card) *gpu.Geometry {
	switch {
	case len(f.Profiles) > 0:
		return &gpu.Geometry{Slicing: gpu.Fixed, Profiles: f.Profiles}
	case f.Sharing == ShareMIG:
		return gpu.GeometryOf(card)
	}
	return nil
}

// ParsePolicy reads a fleet's policy, in any letter case. Its error is a refusal.
func ParsePolicy(text string) (string, error) {
	policy, err := place.ParsePolicy(strings.ToLower(strings.TrimSpace(text)))
	return string(policy), err
}

// CheckProfile judges a fixed piece that follows earlier ones in its list.
func CheckProfile(p gpu.Profile, earlier []gpu.Profile) error {
	switch {
	case len(earlier) >= maxProfiles:
		return fmt.Errorf("there are more than %d profiles; use fewer", maxProfiles)
	case p.Name == "":
		return errors.New("a profile needs a name, as in {name: small, memory: 16GB}")
	case len(p.Name) > maxName || strings.ContainsFunc(p.Name, job.Control):
		return fmt.Errorf("profile %.64q needs another name; use plain text of at most %d characters", p.Name, maxName)
	case slices.ContainsFunc(earlier, func(other gpu.Profile) bool { return other.Name == p.Name }):
		return fmt.Errorf("profile %q is given twice; rename one", p.Name)
	case p.Memory <= 0 || p.Memory > job.MaxBytes:
		return fmt.Errorf("profile %q needs its memory, as in memory: 16GB", p.Name)
	case p.Units < 0 || p.Max < 0:
		return fmt.Errorf("profile %q has a negative amount; give 0 or more", p.Name)
	case len(p.Starts) > 0 || p.Size != 0:
		return fmt.Errorf("profile %q has positions, which fixed pieces do not; leave them out", p.Name)
	}
	return nil
}

// CheckSharing judges whether the fleet's ways of dividing cards go together.
func (f Fleet) CheckSharing() error {
	switch parsed, err := ParseSharing(string(f.Sharing)); {
	case err != nil:
		return err
	case parsed != f.Sharing:
		return fmt.Errorf("%.64q is not a way of sharing; write %s", f.Sharing, parsed)
	case len(f.Profiles) > 0 && f.Sharing == ShareNone:
		return errors.New("profiles divides the cards, and sharing: none keeps them whole; keep one of the two")
	case f.Reshape && len(f.Profiles) > 0:
		return errors.New("reshape makes MIG slices, and profiles lists fixed pieces instead; keep one of the two")
	case f.Reshape && f.Sharing != ShareMIG:
		return errors.New("reshape makes MIG slices, so it needs sharing: mig; add that, or remove it")
	}
	for i, p := range f.Profiles {
		if err := CheckProfile(p, f.Profiles[:i]); err != nil {
			return err
		}
	}
	return nil
}

func (f Fleet) validatePlacement() error {
	if _, err := place.ParsePolicy(f.Policy); err != nil {
		return err
	}
	return f.CheckSharing()
}
