package pricefeed

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// listField is one of the things that a user's list can give.
type listField int

const (
	listProvider listField = iota
	listType
	listTier
	listGPU
	listVendor
	listCount
	listGPUMemory
	listCPUs
	listMemory
	listDisk
	listArch
	// The fields above describe the machine.
	listRegion
	listPrice
	listSpotPrice
	listSpot
	listDate
	listFields
)

// titles gives a field's title, and then the others that it goes by.
func (f listField) titles() []string {
	return strings.Fields([listFields]string{
		listProvider:  "provider cloud",
		listType:      "instance_type instance machine name",
		listTier:      "tier",
		listGPU:       "gpu gpu_model gpu_name gpu_type model card",
		listVendor:    "gpu_vendor",
		listCount:     "gpu_count gpus num_gpus count cards",
		listGPUMemory: "gpu_memory_gb gpu_mem_gib gpu_mem_gb gpu_memory_gib gpu_memory gpu_mem vram vram_gb",
		listCPUs:      "cpus vcpus cpu vcpu",
		listMemory:    "memory_gb memory_gib ram_gib ram_gb memory ram",
		listDisk:      "disk_gb disk_gib disk",
		listArch:      "arch",
		listRegion:    "region location",
		listPrice:     "usd_per_hour price price_per_hour price_usd hourly_price cost_per_hour cost_per_hr",
		listSpotPrice: "spot_usd_per_hour spot_price",
		listSpot:      "spot",
		listDate:      "as_of date",
	}[f])
}

func isList(s *sheet) bool {
	return s.column(listGPU.titles()...) != missing && s.column(append(listPrice.titles(), listSpotPrice.titles()...)...) != missing
}

// mostWarnings bounds the warnings about models.
const mostWarnings = 5

type listReader struct {
	*sheet
	at       [listFields]column
	provider string
	origin   price.Origin
	cards    cardCache
	// strangers are the models of which neither the list nor the catalogue gives the memory.
	strangers []string
	origins   map[string]*price.Origin
	// Rows that repeat the machine or the date of the row above share it.
	described  [listRegion]string
	machine    *price.Machine
	date       string
	dateOrigin *price.Origin
}

// ReadList reads a user's price list: CSV in croft's layout, or a saved file of either feed. The
// provider and origin's date are for rows that give none. Errors in the file are refusals.
func ReadList(r io.Reader, provider string, origin price.Origin, emit func(price.Offer)) (warnings []string, err error) {
	s, err := openSheet(r, func(s *sheet) bool { return isList(s) || isSkyPilot(s) })
	if header, ok := errors.AsType[*headerError](err); ok {
		return nil, refuse.Errorf("%w; a price list needs the columns gpu and usd_per_hour, and `croft offers add --help` gives the rest", header)
	} else if err != nil {
		return nil, err
	}
	switch {
	case isSkyPilot(s):
		return nil, readSkyPilot(s, provider, &origin, emit, false)
	case isGPUHunt(s):
		return nil, readGPUHunt(s, provider, &origin, emit)
	}
	s.ragged = true
	l := &listReader{sheet: s, provider: provider, origin: origin, cards: cardCache{}, origins: map[string]*price.Origin{}}
	if warnings, err = l.findColumns(); err != nil {
		return nil, err
	}
	without := 0
	for s.next() {
		if !l.readRow(emit) {
			without++
		}
	}
	for _, model := range l.strangers {
		hint := ""
		if _, known := gpu.Identify(gpu.Listing{Name: model}); !known {
			hint = refuse.Hint(model, gpu.ModelNames())
		}
		warnings = append(warnings, fmt.Sprintf("the memory of %.40q is unknown, so give it in gpu_memory_gb%s", model, hint))
	}
	if without > 0 {
		warnings = append(warnings, "left out "+unit.Count(without, "row")+" with no GPU")
	}
	return warnings, s.err
}

func (l *listReader) findColumns() (warnings []string, err error) {
	var known []string
	for f := range listFields {
		l.at[f], known = l.column(f.titles()...), append(known, f.titles()[0])
	}
	for i, title := range l.header {
		first := l.column(title)
		switch {
		case fold(title) == "" || slices.Contains(l.at[:], column(i)):
		case slices.Contains(l.at[:], first):
			return nil, refuse.Errorf("it has two columns called %.40q; remove one", title)
		case slices.Contains([]string{"note", "notes", "comment", "comments", "source"}, fold(title)):
		default:
			warning := fmt.Sprintf("the column %.40q is ignored", title)
			if near := refuse.Nearest(title, known); near != "" {
				warning += fmt.Sprintf("; did you mean %q?", near)
			}
			warnings = append(warnings, warning)
		}
	}
	return warnings, nil
}

// readRow reports false for a row with no GPU.
func (l *listReader) readRow(emit func(price.Offer)) bool {
	same := l.machine != nil
	for f := range l.described {
		if value := l.raw(l.at[f]); value != l.described[f] {
			l.described[f], same = value, false
		}
	}
	if !same {
		l.machine = l.readMachine()
	}
	if l.machine == nil {
		return false
	}
	offer := price.Offer{Machine: l.machine, Origin: l.readOrigin(), Region: l.name(l.at[listRegion]), Spot: l.yes(l.at[listSpot])}
	offer.Hourly, offer.Priced = l.dollars(l.at[listPrice])
	spot, hasSpot := l.dollars(l.at[listSpotPrice])
	if l.err != nil {
		return true
	}
	// Spreadsheets and feeds put 0 for no spot price.
	hasSpot = hasSpot && spot > 0
	if offer.Spot = offer.Spot && offer.Priced && !hasSpot; offer.Priced || !hasSpot {
		emit(offer)
	}
	if hasSpot {
		offer.Hourly, offer.Priced, offer.Spot = spot, true, true
		emit(offer)
	}
	return true
}

func (l *listReader) readMachine() *price.Machine {
	at := &l.at
	m := &price.Machine{Provider: l.name(at[listProvider]), InstanceType: l.name(at[listType]), Tier: l.name(at[listTier])}
	if l.machine == nil || m.Provider != l.machine.Provider {
		m.Provider = ProviderName(cmp.Or(m.Provider, l.provider))
	}
	model := l.name(at[listGPU])
	if model == "" {
		if n, _ := l.number(at[listCount]); n > 0 && m.InstanceType != "" {
			l.failf("it has cards but no model; fill in %s", l.header[at[listGPU]])
		}
		return nil
	}
	if !l.sheet.cards(at[listCount], m, 1) {
		return nil
	}
	m.CPUs, m.Memory, m.Disk = l.cpus(at[listCPUs]), l.gigabytes(at[listMemory]), l.gigabytes(at[listDisk])
	m.Arch = ArchName(l.name(at[listArch]))
	listing := gpu.Listing{
		Name: model, Vendor: gpu.Vendor(strings.ToLower(l.name(at[listVendor]))),
		Memory: wholeCard(l.gigabytes(at[listGPUMemory]), m), Form: gpu.FormIn(m.InstanceType),
	}
	if m.GPU = l.cards[listing]; m.GPU == nil {
		l.checkCard(listing)
		if m.GPU = l.cards.identify(listing); m.GPU.Memory == 0 && len(l.strangers) < mostWarnings && !slices.Contains(l.strangers, model) {
			l.strangers = append(l.strangers, model)
		}
	}
	if m.InstanceType == "" {
		m.InstanceType = fmt.Sprintf("%gx-%s", m.Cards(), m.GPU.Model)
	}
	return m
}

func (l *listReader) checkCard(listing gpu.Listing) {
	rest := strings.TrimLeft(listing.Name, "0123456789 ")
	words := strings.Fields(strings.ToLower(listing.Name))
	last := strings.TrimLeft(words[len(words)-1], "x×")
	countFirst := rest != listing.Name && len(listing.Name)-len(rest) <= 3 && strings.IndexAny(rest, "xX×") == 0
	countLast := len(words) > 1 && last != words[len(words)-1] && strings.Trim(last, "0123456789") == ""
	switch {
	case !utf8.ValidString(listing.Name):
		l.reject(l.at[listGPU], "is not UTF-8; save the file as UTF-8")
	case countFirst || countLast || strings.Contains(listing.Name, ":"):
		l.reject(l.at[listGPU], "has more than a model in it; put the count in gpu_count and the memory in gpu_memory_gb")
	case strings.Trim(listing.Name, "_- ") == "":
		l.reject(l.at[listGPU], "is not a model")
	case listing.Memory > unit.TiB:
		l.reject(l.at[listGPUMemory], "is more than any card has; give the GB of one card")
	}
}

func (l *listReader) readOrigin() *price.Origin {
	text := l.text(l.at[listDate])
	switch text {
	case "":
		return &l.origin
	case l.date:
		return l.dateOrigin
	}
	origin := l.origins[text]
	if origin == nil {
		day, ok := parseDay(text)
		if !ok {
			l.reject(l.at[listDate], "is not a date that reads only one way; write it as 2026-07-20")
		}
		origin = &price.Origin{Kind: l.origin.Kind, Source: l.origin.Source, AsOf: day}
		l.origins[text] = origin
	}
	l.date, l.dateOrigin = text, origin
	return origin
}
