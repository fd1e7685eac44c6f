package farmfile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/yamldoc"
)

func readFairShare(doc *yamldoc.Doc, pair yamldoc.Pair) (share farm.FairShare) {
	if pair.Value.Kind != yamldoc.Map {
		if share.Off = says(pair, "off", "false", "no"); !share.Off && !says(pair, "on", "true", "yes") {
			doc.Errorf(pair.Line, "fair_share must be on, off, or a map such as {half_life: 7d}")
		}
		return share
	}
	for _, field := range doc.Fields(pair.Value, pair.Key, yamldoc.Keys{Known: []string{"half_life"}}) {
		share.HalfLife = readValue(doc, field, func(text string) (unit.Duration, error) {
			d, err := unit.ParseDuration(text)
			if err == nil && d == 0 {
				err = fmt.Errorf("%.64q is no time; to ignore past use, write fair_share: off", text)
			}
			return d, err
		})
	}
	return share
}

// says reports whether a value is one of some words, in any letter case.
func says(pair yamldoc.Pair, words ...string) bool {
	return slices.Contains(words, strings.ToLower(pair.Value.Text))
}

func readPerPerson(doc *yamldoc.Doc, pair yamldoc.Pair) (p farm.PerPerson) {
	fields := capFields(doc, pair, "per_person", "overrides")
	p.Caps = readCaps(doc, fields, farm.Caps{})
	for _, overrides := range among(fields, []string{"overrides"}) {
		for _, entry := range doc.Entries(overrides.Value, overrides.Key) {
			if p.Overrides == nil {
				p.Overrides = map[string]farm.Caps{}
			}
			if p.Overrides[entry.Key] = (farm.Caps{}); !unlimited(entry) {
				p.Overrides[entry.Key] = readCaps(doc, capFields(doc, entry, fmt.Sprintf("the override for %.64q", entry.Key)), p.Caps)
			}
		}
	}
	return p
}

func unlimited(pair yamldoc.Pair) bool { return says(pair, "unlimited") }

func capFields(doc *yamldoc.Doc, pair yamldoc.Pair, what string, more ...string) []yamldoc.Pair {
	if pair.Value.Kind != yamldoc.Map {
		doc.Errorf(pair.Line, "%s must be a map, not %s; write one such as {gpus: 2, budget: {usd: 50, per: month}}", what, pair.Value.Kind)
		return nil
	}
	for _, field := range pair.Value.Pairs { // which would count as absent, and so perhaps as no cap
		if key := yamldoc.Match(field.Key, []string{"gpus", "budget"}); key != "" && field.Value.Kind == yamldoc.Null {
			doc.Errorf(field.Line, "%s in %s has no value; give it a cap, or write unlimited", key, what)
		}
	}
	instead := map[string]string{"cards": "gpus", "maxgpus": "gpus", "usd": "budget", "spend": "budget"}
	if len(more) > 0 {
		instead["people"], instead["users"], instead["except"] = more[0], more[0], more[0]
	}
	return doc.Fields(pair.Value, what, yamldoc.Keys{Known: append([]string{"gpus", "budget"}, more...), Instead: instead})
}

// readCaps changes those of some caps that the fields name.
func readCaps(doc *yamldoc.Doc, fields []yamldoc.Pair, caps farm.Caps) farm.Caps {
	for _, field := range fields {
		switch {
		case field.Key == "gpus" && unlimited(field):
			caps.GPUs = nil
		case field.Key == "gpus":
			caps.GPUs = new(int(readValue(doc, field, parseCards)))
		case field.Key == "budget" && unlimited(field):
			caps.Budget = nil
		case field.Key == "budget":
			caps.Budget = readBudget(doc, field)
		}
	}
	return caps
}

func parseCards(text string) (int64, error) {
	cards, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || cards < 0 || cards > farm.MaxGPUs {
		return 0, fmt.Errorf("%.64q is not a cap on cards; write a whole number from 0 to %s, or unlimited", text, unit.Thousands(farm.MaxGPUs))
	}
	return cards, nil
}
