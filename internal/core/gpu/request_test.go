package gpu

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

func TestRequest(t *testing.T) {
	card := Card{Vendor: NVIDIA, Model: "NVIDIA A100-SXM4-40GB", Memory: 40 * gib, Usable: 39 * gib, Units: 108}
	for _, c := range []struct {
		gpu     string
		memory  unit.Bytes
		units   int
		phrase  string
		cards   int
		takes   unit.Bytes
		shared  bool
		accepts bool
	}{
		{"0", 0, 0, "no GPU", 0, 0, false, true},
		{"1", 0, 0, "1 GPU", 1, 39 * gib, false, true},
		{"H100:2", 0, 0, "2 × H100", 2, 39 * gib, false, false},
		{"A100,L4", 0, 0, "1 × A100 or L4", 1, 39 * gib, false, true},
		{"amd:2", 0, 0, "2 AMD GPUs", 2, 39 * gib, false, false},
		{"24GB..", 0, 0, "1 GPU of 24 GiB or more", 1, 39 * gib, false, true},
		{"..24GB", 0, 0, "1 GPU of 24 GiB or less", 1, 39 * gib, false, false},
		{"2:24GB..48GB", 0, 0, "2 GPUs of 24 GiB to 48 GiB", 2, 39 * gib, false, true},
		{"A100:0.5", 0, 0, "0.5 of an A100", 1, 39 * gib / 2, true, true},
		{"0", 9 * gib, 0, "9 GiB of a GPU", 1, 9 * gib, true, true},
		{"T4:16GB", 9 * gib, 0, "9 GiB of a T4 of 16 GiB", 1, 9 * gib, true, false},
		{"nvidia", 39 * gib, 0, "39 GiB of an NVIDIA GPU", 1, 39 * gib, true, true},
		{"1", 40 * gib, 0, "40 GiB of a GPU", 1, 40 * gib, true, false},
		{"0", 0, 108, "1 GPU with 108 or more compute units", 1, 39 * gib, false, true},
		{"0.5", 0, 109, "0.5 of a GPU with 109 or more compute units", 1, 39 * gib / 2, true, false},
	} {
		r := Request{Spec: mustParse(t, c.gpu), Memory: c.memory, Units: c.units}
		if err := r.Validate(); err != nil {
			t.Errorf("%s: %v", c.phrase, err)
		}
		if r.String() != c.phrase || r.Cards() != c.cards || r.Bytes(card) != c.takes || r.Shared() != c.shared || r.Accepts(card) != c.accepts {
			t.Errorf("%+v: got %q, %d cards, takes %s, shared %v, accepts %v", c, r, r.Cards(), r.Bytes(card), r.Shared(), r.Accepts(card))
		}
	}
}

func TestSharesThatAddUpToOneFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		card := Card{Usable: unit.Bytes(rapid.Int64Min(0).Draw(t, "usable"))}
		share := rapid.IntRange(1, 999).Draw(t, "share")
		first, second := Request{Spec: Spec{Share: share}}.Bytes(card), Request{Spec: Spec{Share: 1000 - share}}.Bytes(card)
		if left := card.Usable - first - second; left < 0 || left > 1 {
			t.Fatalf("%d bytes are left", left)
		}
	})
}

func TestValidateRefuses(t *testing.T) {
	for want, r := range map[string]Request{
		"--gpu cannot be negative":       {Spec: Spec{Count: -1}},
		"--gpu-mem cannot be negative":   {Memory: -1},
		"--gpu-units cannot be negative": {Units: -1},
		"the limit is 1024":              {Spec: Spec{Count: 5000}},
		"less than one card":             {Spec: Spec{Share: 1000}},
		"both a count":                   {Spec: Spec{Share: 500, Count: 1}},
		`did you mean "nvidia"`:          {Spec: Spec{Vendor: "nvida"}},
		"use --gpu 2:9GB..":              {Spec: Spec{Count: 2}, Memory: 9 * gib},
		"both say how much":              {Spec: Spec{Share: 500}, Memory: 9 * gib},
		"at most 16GB":                   {Spec: Spec{MaxMemory: 16 * gib}, Memory: 20 * gib},
		"runs backwards":                 {Spec: Spec{MinMemory: 2 * gib, MaxMemory: gib}},
	} {
		if err := r.Validate(); !refuse.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
}
