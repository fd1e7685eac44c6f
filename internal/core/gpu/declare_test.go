package gpu

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/refuse"
)

func mustDeclare(t *testing.T, text, fleet string) []Card {
	t.Helper()
	cards, err := Declare(text, fleet)
	if err != nil {
		t.Fatal(err)
	}
	return cards
}

func TestDeclare(t *testing.T) {
	const a100, t4 = "nvidia NVIDIA A100-SXM4-80GB 81051", "nvidia Tesla T4 14912"
	for text, want := range map[string][]string{
		"none":                nil,
		"0":                   nil,
		"t4":                  {t4},
		"A100":                {"nvidia NVIDIA A100-SXM4-40GB 40442"},
		"A100:80GB:2":         {a100, a100},
		"A100-80GB + T4:2":    {a100, t4, t4},
		"T4,MI300X":           {t4, "amd AMD Instinct MI300X 196592"},
		"4090":                {"nvidia NVIDIA GeForce RTX 4090 24576"},
		"MyCard:24GB":         {"nvidia MyCard 24576"},
		"MyCard-24GB:amd":     {"amd MyCard-24GB 24576"},
		"MI300X:24GB":         {"amd MI300X 24576"},
		"Radeon RX 9070:16GB": {"amd Radeon RX 9070 16384"},
	} {
		var got []string
		for i, c := range mustDeclare(t, text, "here") {
			got = append(got, fmt.Sprintf("%s %s %d", string(c.Vendor), c.Model, int64(c.Usable/mib)))
			if c.Index != i || !c.Pretend || c.Selector != c.UUID {
				t.Errorf("%q: card %d is %+v", text, i, c)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestDeclaredMemoryIsNotRoundedUp(t *testing.T) {
	card := mustDeclare(t, "MyCard:30GB", "here")[0]
	if mustParse(t, "32GB..").Matches(card) || !mustParse(t, "mycard:..30GB").Matches(card) {
		t.Errorf("a 30GB card is sold as %s", card.Sold())
	}
}

// Stored allocations name cards by UUID, so the derivation must never change.
func TestDeclaredUUIDsAreStableAndDistinct(t *testing.T) {
	cards := slices.Concat(mustDeclare(t, "T4:2", "here"), mustDeclare(t, "T4:2", "there"), mustDeclare(t, "L4:2", "here"))
	if want := "GPU-2bec6bea-69e9-2ae2-b47c-d4812af4c6ff"; cards[0].UUID != want {
		t.Errorf("got %s, want %s", cards[0].UUID, want)
	}
	seen := map[string]bool{}
	for _, c := range cards {
		seen[c.UUID] = true
	}
	if len(seen) != len(cards) {
		t.Errorf("%d cards have %d UUIDs", len(cards), len(seen))
	}
}

func TestDeclareRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"":                 "empty",
		"T4,":              "empty",
		"H1000:2":          `did you mean "H100"? Or give its memory, as in H1000:24GB:2`,
		"MyCard":           "as in MyCard:24GB:1",
		"RTX":              "unknown model",
		"2":                "names no model",
		"T4:0.5":           "whole cards",
		"A100:40GB..":      "one memory size",
		"T4:-1":            "negative",
		"T4:1000,H100:100": "the limit is 1024",
	} {
		if _, err := Declare(text, "here"); !refuse.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want a refusal with %q", text, err, want)
		}
	}
}

func TestCatalogueAgreesWithItself(t *testing.T) {
	for _, p := range &catalogue {
		if got := mustDeclare(t, p.short, "here")[0]; got.Model != p.model {
			t.Errorf("%s declares %s, want %s", p.short, got.Model, p.model)
		}
		discovered := p.card()
		discovered.Nominal = 0
		if discovered.Sold() != p.soldGiB*gib || KnownUnits(discovered) != p.units {
			t.Errorf("a discovered %s is sold as %s with %d units", p.short, discovered.Sold(), KnownUnits(discovered))
		}
	}
	for _, name := range ModelNames() {
		mustDeclare(t, name, "here")
	}
}

func TestAPartitionIsNotCreditedWithTheWholeChip(t *testing.T) {
	if units := KnownUnits(Card{Vendor: AMD, Model: "AMD Instinct MI300X", Memory: 24 * gib}); units != 0 {
		t.Errorf("got %d units", units)
	}
}
