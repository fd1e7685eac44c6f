package farm

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Diff says in lines for people what replacing old with next changes: "+" for
// what is added, "~" for what is changed and "-" for what is removed. It is
// empty only when the farms are equal.
func Diff(old, next Farm) []string {
	return slices.Concat(diff("fleet", old.Fleets, next.Fleets), diff("queue", old.Queues, next.Queues),
		diffSetting("attachments", old.Attachments, next.Attachments), diffSetting("retention", old.Retention, next.Retention))
}

// diffSetting compares a setting of the whole farm, which is zero if it is left out.
func diffSetting[T comparable](key string, old, next T) []string {
	var unset T
	switch {
	case old == next:
		return nil
	case old == unset:
		return []string{fmt.Sprintf("+ %s: %v", key, next)}
	case next == unset:
		return []string{fmt.Sprintf("- %s: %v", key, old)}
	}
	return []string{fmt.Sprintf("~ %s: %v -> %v", key, old, next)}
}

// differences are the changed keys of a fleet or a queue.
type differences []string

func (d *differences) add(same bool, key, before, after string) {
	before, after = cmp.Or(before, "none"), cmp.Or(after, "none")
	switch {
	case same:
	case before == after:
		*d = append(*d, fmt.Sprintf("%s %s, changed in detail", key, after))
	default:
		*d = append(*d, fmt.Sprintf("%s %s -> %s", key, before, after))
	}
}

// setting is a key of a farm file, and its value in a few words.
type setting struct{ key, value string }

// given drops the settings that have no value.
func given(settings ...setting) []setting {
	return slices.DeleteFunc(settings, func(s setting) bool { return s.value == "" })
}

func (d *differences) compare(old, next []setting) {
	value := func(settings []setting, key string) string {
		if at := slices.IndexFunc(settings, func(s setting) bool { return s.key == key }); at >= 0 {
			return settings[at].value
		}
		return ""
	}
	for _, s := range next {
		d.add(value(old, s.key) == s.value, s.key, value(old, s.key), s.value)
	}
	for _, s := range old {
		d.add(value(next, s.key) != "", s.key, s.value, "")
	}
}

// part is a fleet or a queue.
type part[T any] interface {
	name() string
	describe() string
	changes(next T) []string
}

func diff[T part[T]](kind string, old, next []T) []string {
	find := func(parts []T, name string) int {
		return slices.IndexFunc(parts, func(p T) bool { return p.name() == name })
	}
	var lines, oldOrder, nextOrder []string
	for _, p := range next {
		at := find(old, p.name())
		if at < 0 {
			lines = append(lines, fmt.Sprintf("+ %s %s: %s", kind, p.name(), p.describe()))
			continue
		}
		nextOrder = append(nextOrder, p.name())
		for _, change := range old[at].changes(p) {
			lines = append(lines, fmt.Sprintf("~ %s %s: %s", kind, p.name(), change))
		}
	}
	for _, p := range old {
		if find(next, p.name()) < 0 {
			lines = append(lines, fmt.Sprintf("- %s %s", kind, p.name()))
		} else {
			oldOrder = append(oldOrder, p.name())
		}
	}
	if !slices.Equal(oldOrder, nextOrder) {
		lines = append(lines, fmt.Sprintf("~ order of %ss: %s -> %s", kind, list(oldOrder), list(nextOrder)))
	}
	return lines
}

func list(items []string) string { return strings.Join(items, ", ") }

func (f Fleet) name() string { return f.Name }

func (f Fleet) describe() string {
	parts := []string{f.Backend}
	for _, s := range f.settings() {
		parts = append(parts, s.key+" "+s.value)
	}
	if f.Declared && len(f.Cards) == 0 {
		parts = append(parts, "no cards")
	} else if f.Declared {
		parts = append(parts, f.cards())
	}
	if len(f.Devices) > 0 {
		parts = append(parts, "devices "+f.devices())
	}
	if f.CPUs > 0 {
		parts = append(parts, f.CPUs.Phrase())
	}
	if f.Memory > 0 {
		parts = append(parts, f.Memory.String()+" memory")
	}
	if f.Sharing != ShareMemory {
		parts = append(parts, "sharing "+string(f.Sharing))
	}
	if len(f.Profiles) > 0 {
		parts = append(parts, "profiles "+f.profiles())
	}
	if f.Reshape {
		parts = append(parts, "reshapes")
	}
	if f.Policy != "" {
		parts = append(parts, "policy "+f.Policy)
	}
	if len(f.Amounts) > 0 {
		parts = append(parts, f.amounts())
	}
	if len(f.Attributes) > 0 {
		parts = append(parts, f.attributes())
	}
	return list(parts)
}

func (f Fleet) changes(next Fleet) []string {
	var lines differences
	add := lines.add
	sameCards := f.Declared == next.Declared && (len(f.Cards)+len(next.Cards) == 0 || reflect.DeepEqual(f.Cards, next.Cards))
	add(f.Backend == next.Backend, "backend", f.Backend, next.Backend)
	lines.compare(f.settings(), next.settings())
	add(sameCards, "cards", f.cards(), next.cards())
	add(slices.Equal(f.Devices, next.Devices), "devices", f.devices(), next.devices())
	add(f.CPUs == next.CPUs, "cpus", stated(f.CPUs), stated(next.CPUs))
	add(f.Memory == next.Memory, "memory", stated(f.Memory), stated(next.Memory))
	add(f.Sharing == next.Sharing, "sharing", string(f.Sharing), string(next.Sharing))
	add(len(f.Profiles)+len(next.Profiles) == 0 || reflect.DeepEqual(f.Profiles, next.Profiles), "profiles", f.profiles(), next.profiles())
	add(f.Reshape == next.Reshape, "reshape", strconv.FormatBool(f.Reshape), strconv.FormatBool(next.Reshape))
	add(f.Policy == next.Policy, "policy", cmp.Or(f.Policy, "default"), cmp.Or(next.Policy, "default"))
	add(maps.Equal(f.Amounts, next.Amounts), "amounts", f.amounts(), next.amounts())
	add(maps.EqualFunc(f.Attributes, next.Attributes, slices.Equal), "attributes", f.attributes(), next.attributes())
	return lines
}

func (f Fleet) amounts() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(f.Amounts)) {
		parts = append(parts, name+" "+Number(f.Amounts[name]))
	}
	return list(parts)
}

func (f Fleet) attributes() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(f.Attributes)) {
		parts = append(parts, name+" "+strings.Join(f.Attributes[name], " + "))
	}
	return list(parts)
}

func stated[T interface {
	~int64
	fmt.Stringer
}](amount T) string {
	if amount == 0 {
		return "discovered"
	}
	return amount.String()
}

func (f Fleet) devices() string {
	if len(f.Devices) == 0 {
		return "all"
	}
	return strings.Join(f.Devices, ",")
}

func (f Fleet) profiles() string {
	names := make([]string, len(f.Profiles))
	for i, p := range f.Profiles {
		names[i] = fmt.Sprintf("%s (%s)", p.Name, p.Memory)
	}
	return cmp.Or(strings.Join(names, " + "), "none")
}

// cards counts each run of one model, as in "2 × A100-40GB + 1 × L4 (pretend)".
func (f Fleet) cards() string {
	switch {
	case !f.Declared:
		return "discovered"
	case len(f.Cards) == 0:
		return "none"
	}
	var runs []string
	start := 0
	for i, card := range f.Cards {
		if i+1 == len(f.Cards) || f.Cards[i+1].Model != card.Model {
			runs = append(runs, fmt.Sprintf("%d × %s", i+1-start, card.Model))
			start = i + 1
		}
	}
	return strings.Join(runs, " + ") + " (pretend)"
}

func (q Queue) name() string { return q.Name }

func (q Queue) describe() string {
	text := "fleets " + list(q.Fleets)
	if q.SpillAfter != nil {
		text += "; spills after " + q.SpillAfter.String()
	}
	if q.Budget != nil {
		text += "; budget " + q.Budget.String()
	}
	if q.FairShare != (FairShare{}) {
		text += "; fair share " + q.FairShare.String()
	}
	if caps := q.PerPerson.String(); caps != "" {
		text += "; per person " + caps
	}
	if len(q.CondaChannels) > 0 {
		text += "; conda channels " + q.channels()
	}
	if len(q.Environments) > 0 {
		text += "; environments " + q.environments()
	}
	return text
}

func (q Queue) changes(next Queue) []string {
	var lines differences
	lines.add(slices.Equal(q.Fleets, next.Fleets), "fleets", list(q.Fleets), list(next.Fleets))
	lines.add(q.Patience() == next.Patience(), "spill_after", q.Patience().String(), next.Patience().String())
	lines.add(q.Budget.equal(next.Budget), "budget", q.Budget.String(), next.Budget.String())
	lines.add(q.FairShare.Off == next.FairShare.Off && q.FairShare.Fading() == next.FairShare.Fading(), "fair_share", q.FairShare.String(), next.FairShare.String())
	lines.add(q.PerPerson.equal(next.PerPerson), "per_person", q.PerPerson.String(), next.PerPerson.String())
	lines.add(slices.Equal(q.CondaChannels, next.CondaChannels), "conda channels", q.channels(), next.channels())
	lines.add(slices.Equal(q.Environments, next.Environments), "environments", q.environments(), next.environments())
	return lines
}

func (q Queue) channels() string { return list(MaskChannels(q.CondaChannels)) }

func (q Queue) environments() string {
	files := make([]string, len(q.Environments))
	for i, template := range q.Environments {
		files[i] = template.File
	}
	return list(files)
}
