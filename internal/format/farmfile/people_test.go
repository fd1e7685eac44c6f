package farmfile

import (
	"slices"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/refuse"
)

func readQueueKeys(keys string) (farm.Farm, error) {
	return Read("farm.yaml", []byte("fleets: {a: {}}\nqueues:\n  q: {"+keys+"}"))
}

func TestFairShareAndCapsAreReadShownAndCompared(t *testing.T) {
	plain, _ := readQueueKeys("fair_share: on")
	capped, err := readQueueKeys(`fair_share: {half_life: 7d}, per_person: {overrides: {ann: {gpus: 4}, bo: {budget: unlimited}, 0: unlimited}, gpus: 2, budget: {usd: 50, per: month}}`)
	if err != nil {
		t.Fatal(err)
	}
	const caps = "2 GPUs and $50.00 a month (0: unlimited, ann: 4 GPUs and $50.00 a month, bo: 2 GPUs)"
	if got := farm.Diff(plain, capped); !slices.Equal(got, []string{"~ queue q: fair_share half-life 1d -> half-life 7d", "~ queue q: per_person none -> " + caps}) {
		t.Errorf("changes: %q", got)
	}
	if got := farm.Diff(farm.Farm{}, capped)[1]; got != "+ queue q: fleets a; fair share half-life 7d; per person "+caps {
		t.Errorf("shown: %q", got)
	}
	for uid, want := range map[int]string{0: "unlimited", 1: "2 GPUs", 2: "2 GPUs and $50.00 a month"} {
		if got := capped.Queues[0].PerPerson.For(uid, func() string { return []string{"root", "bo", "cy"}[uid] }); got.String() != want {
			t.Errorf("user %d has %s", uid, got)
		}
	}
	if off, err := readQueueKeys("fair_share: Off"); err != nil || !off.Queues[0].FairShare.Off {
		t.Errorf("%+v, %v", off.Queues, err)
	}
}

func TestRefusalsOfFairShareAndCaps(t *testing.T) {
	for keys, want := range map[string]string{
		"fair_share: 7d":                              "must be on, off, or a map",
		"fair_share: {half_life: 0s}":                 "fair_share: off",
		"fair_share: {half_life: 0.001s}":             "from 1s",
		"per_user: {gpus: 1}":                         `did you mean "per_person"`,
		"per_person: 2":                               "must be a map",
		"per_person: {gpu: 2}":                        `did you mean "gpus"`,
		"per_person: {gpus: 0.5}":                     "a whole number",
		"per_person: {gpus: }":                        "gpus in per_person has no value",
		"per_person: {overrides: {ann: {Budget: ~}}}": `budget in the override for "ann" has no value`,
		"per_person: {gpus: -1}":                      "a whole number",
		"per_person: {budget: 50}":                    "budget must be a map",
		"per_person: {overrides: [ann]}":              "must be a map",
		"per_person: {overrides: {ann: 4}}":           `the override for "ann" must be a map`,
		"per_person: {overrides: {a b: {gpus: 1}}}":   "not an account's name",
		"per_person: {overrides: {ann: {people: 1}}}": `unknown key "people"`,
	} {
		if _, err := readQueueKeys(keys); !refuse.Is(err) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "farm.yaml:3") {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}
