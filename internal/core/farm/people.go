package farm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

// DefaultHalfLife is how long it takes for use to count half as much, unless its queue says otherwise.
const DefaultHalfLife = 24 * time.Hour

// MaxGPUs is the largest cap on cards.
const MaxGPUs = 1_000_000

// FairShare is how a queue orders people.
type FairShare struct {
	// Off orders its jobs by priority and age alone.
	Off bool `json:"off,omitempty"`
	// HalfLife is zero for the default.
	HalfLife unit.Duration `json:"half_life_seconds,omitempty"`
}

// Fading is the half-life in force.
func (f FairShare) Fading() time.Duration { return cmp.Or(f.HalfLife.Std(), DefaultHalfLife) }

func (f FairShare) String() string {
	if f.Off {
		return "off"
	}
	return "half-life " + unit.Duration(f.Fading()).String()
}

func (f FairShare) validate() error {
	if f.HalfLife != 0 && (f.HalfLife.Std() < time.Second || f.HalfLife >= job.MaxDuration) {
		return fmt.Errorf("half_life is %s; keep it from 1s to under 10 years", f.HalfLife)
	}
	return nil
}

// Caps bound what one person has of a queue. Nil is no bound.
type Caps struct {
	// GPUs are held at once. A share or a slice counts as its part of a card.
	GPUs   *int    `json:"gpus,omitempty"`
	Budget *Budget `json:"budget,omitempty"`
}

// String is as in "2 GPUs and $50.00 a month".
func (c Caps) String() string {
	var parts []string
	if c.GPUs != nil {
		parts = append(parts, unit.Count(*c.GPUs, "GPU"))
	}
	if c.Budget != nil {
		parts = append(parts, c.Budget.String())
	}
	return cmp.Or(strings.Join(parts, " and "), "unlimited")
}

func (c Caps) equal(other Caps) bool {
	return c.Budget.equal(other.Budget) && (c.GPUs == other.GPUs || c.GPUs != nil && other.GPUs != nil && *c.GPUs == *other.GPUs)
}

func (c Caps) validate() error {
	if c.GPUs != nil && (*c.GPUs < 0 || *c.GPUs > MaxGPUs) {
		return fmt.Errorf("gpus is %d; give from 0 to %s", *c.GPUs, unit.Thousands(MaxGPUs))
	}
	return c.Budget.validate()
}

// PerPerson is the caps of a queue's people.
type PerPerson struct {
	Caps
	// Overrides take the place of all of Caps, by an account's name or number.
	Overrides map[string]Caps `json:"overrides,omitempty"`
}

// For returns the caps of an account. Its name is asked for only if that could matter.
func (p PerPerson) For(uid int, name func() string) Caps {
	if len(p.Overrides) == 0 {
		return p.Caps
	}
	for _, key := range []string{name(), strconv.Itoa(uid)} {
		if caps, ok := p.Overrides[key]; ok {
			return caps
		}
	}
	return p.Caps
}

// String is empty if there are no caps.
func (p PerPerson) String() string {
	if p.equal(PerPerson{}) {
		return ""
	}
	var named []string
	for _, name := range slices.Sorted(maps.Keys(p.Overrides)) {
		named = append(named, name+": "+p.Overrides[name].String())
	}
	if len(named) == 0 {
		return p.Caps.String()
	}
	return fmt.Sprintf("%s (%s)", p.Caps, list(named))
}

func (p PerPerson) equal(other PerPerson) bool {
	return p.Caps.equal(other.Caps) && maps.EqualFunc(p.Overrides, other.Overrides, Caps.equal)
}

func (p PerPerson) validate() error {
	if err := p.Caps.validate(); err != nil {
		return fmt.Errorf("per_person: %w", err)
	}
	odd := func(r rune) bool { return unicode.IsSpace(r) || job.Control(r) || r == ':' }
	for _, name := range slices.Sorted(maps.Keys(p.Overrides)) {
		if name == "" || len(name) > job.MaxName || strings.ContainsFunc(name, odd) {
			return fmt.Errorf("per_person: %.64q is not an account's name; write it as `id -un` prints it", name)
		}
		if err := p.Overrides[name].validate(); err != nil {
			return fmt.Errorf("per_person, for %s: %w", name, err)
		}
	}
	return nil
}

// Queue finds a queue, or returns one with no settings.
func (f Farm) Queue(name string) Queue {
	if at := slices.IndexFunc(f.Queues, func(q Queue) bool { return q.Name == name }); at >= 0 {
		return f.Queues[at]
	}
	return Queue{Name: name}
}
