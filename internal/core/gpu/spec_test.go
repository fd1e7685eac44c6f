package gpu

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/seeded"
)

const (
	mib = unit.MiB
	gib = unit.GiB
)

func TestMain(m *testing.M) { seeded.Main(m) }

func mustParse(t *testing.T, text string) Spec {
	t.Helper()
	spec, err := ParseSpec(text)
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestParseSpec(t *testing.T) {
	for text, want := range map[string]Spec{
		"0":                    {},
		"0.0":                  {},
		" None ":               {},
		"2":                    {Count: 2},
		"1.0":                  {Count: 1},
		"1024":                 {Count: 1024},
		"0.5":                  {Share: 500},
		".25":                  {Share: 250},
		"0.001":                {Share: 1},
		"0.6667":               {Share: 666},
		"H100:8":               {Count: 8, Models: []string{"H100"}},
		"A100:80GB:2":          {Count: 2, Models: []string{"A100"}, MinMemory: 80 * gib, MaxMemory: 80 * gib},
		" 2 : 80 gb : a100 ":   {Count: 2, Models: []string{"a100"}, MinMemory: 80 * gib, MaxMemory: 80 * gib},
		"A10G, L4,l4":          {Models: []string{"A10G", "L4"}},
		"AMD":                  {Vendor: AMD},
		"nvidia:0.5":           {Vendor: NVIDIA, Share: 500},
		"24GB..":               {MinMemory: 24 * gib},
		"24GB+":                {MinMemory: 24 * gib},
		"..48GB":               {MaxMemory: 48 * gib},
		"24GB .. 48GB":         {MinMemory: 24 * gib, MaxMemory: 48 * gib},
		"24..48g":              {MinMemory: 24 * gib, MaxMemory: 48 * gib},
		"16.GB":                {MinMemory: 16 * gib, MaxMemory: 16 * gib},
		"4090":                 {Models: []string{"4090"}},
		"3090,4090:2":          {Count: 2, Models: []string{"3090", "4090"}},
		"3090Ti":               {Models: []string{"3090Ti"}},
		"A100-40GB:2":          {Count: 2, Models: []string{"A100-40GB"}},
		"H100  80GB HBM3":      {Models: []string{"H100 80GB HBM3"}},
		"NotInventedYet:amd:4": {Count: 4, Models: []string{"NotInventedYet"}, Vendor: AMD},
	} {
		if diff := cmp.Diff(want, mustParse(t, text)); diff != "" {
			t.Errorf("%q (-want +got):\n%s", text, diff)
		}
	}
}

func TestParseSpecRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "it is empty",
		"H100:":                   "extra colon",
		"H100,":                   "extra comma",
		"1.5":                     "try 1 or 2",
		"-1":                      "negative",
		"-0.5":                    "negative",
		"0.0001":                  "the least is 0.001",
		"1025":                    "the limit is 1024",
		"99999999999999999999999": "the limit is 1024",
		"1/2":                     "not a count",
		".":                       "not a count",
		"2:4":                     "more than one count",
		"2:0.5":                   "more than one count",
		"amd:nvidia":              "more than one vendor",
		"24GB:48GB":               "more than one memory size",
		"A100:H100":               "write A100,H100",
		"H100:0":                  "asks for no GPU",
		"none:amd":                "asks for no GPU",
		"amd:H100":                "H100 is made by NVIDIA",
		"A100-40GB:80GB":          "cannot have 80GB",
		"48GB..24GB":              "try 24GB..48GB",
		"..":                      "no ends",
		"1..4":                    "a count cannot be a range",
		"0GB":                     "no memory at all",
		"-8GB":                    "negative",
		"0,1":                     "croft chooses the cards",
		"H100,80GB":               "80GB is a memory size",
		"H100=2":                  "as in H100:2",
		strings.Repeat("a", 2000): "longer than",
	} {
		_, err := ParseSpec(text)
		if !refuse.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want a refusal with %q", text, err, want)
		}
	}
}

func drawSpec(t *rapid.T) Spec {
	var spec Spec
	if rapid.Bool().Draw(t, "shared") {
		spec.Share = rapid.IntRange(1, 999).Draw(t, "share")
	} else {
		spec.Count = rapid.IntRange(0, MaxCount).Draw(t, "count")
	}
	spec.Vendor = rapid.SampledFrom([]Vendor{"", NVIDIA}).Draw(t, "vendor")
	models := rapid.SampledFrom([]string{"H100", "A10G", "RTX 4090", "3090", "3090Ti", "H100 PCIe", "My_Card-2"})
	spec.Models = append(spec.Models, rapid.SliceOfNDistinct(models, 0, 3, rapid.ID).Draw(t, "models")...)
	size := rapid.Custom(func(t *rapid.T) unit.Bytes {
		return unit.Bytes(rapid.IntRange(0, 5000).Draw(t, "n")) * rapid.SampledFrom([]unit.Bytes{1, mib, gib}).Draw(t, "unit")
	})
	spec.MinMemory, spec.MaxMemory = size.Draw(t, "min"), size.Draw(t, "max")
	if spec.MaxMemory != 0 && spec.MaxMemory < spec.MinMemory {
		spec.MaxMemory = spec.MinMemory
	}
	return spec
}

func TestSpecSurvivesOrderSpacesAndCase(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawSpec(t)
		got, err := ParseSpec(want.String())
		if err != nil || !cmp.Equal(want, got) {
			t.Fatalf("%q gave %#v, %v", want, got, err)
		}
		parts := rapid.Permutation(strings.Split(want.String(), ":")).Draw(t, "parts")
		recase := rapid.SampledFrom([]func(string) string{strings.ToUpper, strings.ToLower}).Draw(t, "case")
		text := recase(" " + strings.Join(parts, " : ") + "\t")
		want.Models = slices.Clone(want.Models)
		for i, model := range want.Models {
			want.Models[i] = recase(model)
		}
		if got, err = ParseSpec(text); err != nil || !cmp.Equal(want, got) {
			t.Fatalf("%q gave %#v, %v", text, got, err)
		}
	})
}

func FuzzParseSpec(f *testing.F) {
	for _, seed := range []string{"A100:80GB:2", "0.5:amd", "24..48g", "3090,rtx4070tisuper", "16.GB+", "T4+X:1GB", "A100 80 GB"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := Declare(text, "fleet"); err != nil && !refuse.Is(err) {
			t.Fatalf("Declare: %v is not a refusal", err)
		}
		if card := (Card{Model: text}); !(Spec{Models: []string{text}}).Matches(card) {
			t.Fatal("a model does not match itself")
		}
		spec, err := ParseSpec(text)
		if err != nil || len(text) > maxSpecBytes/2 {
			return
		}
		if again, err := ParseSpec(spec.String()); err != nil || !cmp.Equal(spec, again) {
			t.Fatalf("%#v was written %q and read as %#v, %v", spec, spec, again, err)
		}
		if request := (Request{Spec: spec}); request.Validate() != nil || request.String() == "" {
			t.Fatalf("%q: %v", spec, request.Validate())
		}
	})
}
