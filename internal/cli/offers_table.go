package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/unit"
)

// offerLine is a machine at one price, with the number of other regions that have it at that price.
type offerLine struct {
	price.Offer
	others int
}

// printOffers prints up to limit lines, or all for 0, and returns the offers that they stand for.
func (a *app) printOffers(offers []price.Offer, limit int, period time.Duration, now time.Time) []price.Offer {
	var lines []offerLine
	for i, o := range offers {
		if last := len(lines) - 1; last >= 0 && lines[last].holds(o) {
			lines[last].others++
			continue
		}
		if limit > 0 && len(lines) == limit {
			offers = offers[:i]
			break
		}
		lines = append(lines, offerLine{Offer: o})
	}
	t := &table{header: []string{"$/HOUR", "TOTAL", "PROVIDER", "MACHINE", "GPUS", "VRAM", "CPUS", "RAM", "REGION", "AGE", "NOTE"}, wrap: true}
	for _, line := range lines {
		hourly, total, region := cell{"unknown", dim}, "", line.Region
		if line.Priced {
			hourly = cell{line.Hourly.String(), bold}
		}
		if line.Priced && period > 0 {
			total = line.Hourly.For(period).String()
		}
		if line.others > 0 {
			region += " +" + strconv.Itoa(line.others)
		}
		t.add(hourly, text(total), text(line.Provider), text(line.InstanceType), text(fmt.Sprintf("%g × %s", line.Cards(), line.GPU.Model)),
			figureCell(line.GPUMemory(), unit.GiB, " GB"), figureCell(line.CPUs, unit.CPU, ""), figureCell(line.Memory, unit.GiB, " GB"),
			text(region), offerAge(line.Offer, now), text(offerNote(line.Offer)))
	}
	a.printTable(t)
	return offers
}

func (l *offerLine) holds(o price.Offer) bool {
	return *l.Machine == *o.Machine && *l.Origin == *o.Origin && l.Hourly == o.Hourly && l.Priced == o.Priced && l.Region != o.Region && l.Region != ""
}

func figureCell[T ~int64](amount, each T, suffix string) cell {
	switch figure := float64(amount) / float64(each); {
	case amount == 0:
		return cell{"?", dim}
	case figure >= 10:
		return text(fmt.Sprintf("%.0f%s", figure, suffix))
	default:
		return text(fmt.Sprintf("%.2g%s", figure, suffix))
	}
}

// offerAge does not pass off as a fact the date that croft gives to CoreWeave's classic list.
func offerAge(o price.Offer, now time.Time) cell {
	if o.Tier == price.Classic {
		return cell{"undated", yellow}
	}
	return ageCell(o.Origin, now)
}

func ageCell(origin *price.Origin, now time.Time) cell {
	switch days := origin.AgeDays(now); {
	case days == 0:
		return text("today")
	case origin.Stale(now):
		return cell{strconv.Itoa(days) + "d", yellow}
	default:
		return text(strconv.Itoa(days) + "d")
	}
}

func offerNote(o price.Offer) string {
	notes := []string{o.Tier}
	if o.Tier == price.Classic {
		notes[0] = "classic, GPUs only"
	}
	if o.Spot {
		notes = append(notes, "spot")
	}
	if o.Arch == "arm64" {
		notes = append(notes, o.Arch)
	}
	if o.Kind == price.List && o.Source != o.Provider {
		notes = append(notes, "list "+o.Source)
	}
	if label, value := o.NodeSelector(); label != "" {
		notes = append(notes, label+"="+value)
	}
	return strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), ", ")
}

// noteOffers says what a listing leaves out, and how far its prices can be trusted.
func (a *app) noteOffers(query price.Query, result price.Result, shown []price.Offer, now time.Time) {
	if result.Miss != nil {
		for _, line := range result.Miss.Lines() {
			a.notef("%s", line)
		}
		if nearest := result.Miss.Nearest; nearest != nil {
			shown = []price.Offer{*nearest}
		}
	} else if more := result.Matched - len(shown); more > 0 {
		a.notef("%s more; --limit or --all lists them", unit.Thousands(more))
	}
	for _, c := range slices.Sorted(maps.Keys(result.Unstated)) {
		hint := ""
		if c == price.ByPriced {
			hint = "; --all shows them"
		}
		a.notef("left out %s whose %s is unknown%s", unit.Count(result.Unstated[c], "offer"), c.Figure(), hint)
	}
	if len(query.Regions) > 0 && slices.ContainsFunc(shown, func(o price.Offer) bool { return o.Provider == "lambda" && o.Kind == price.Feed }) {
		a.notef("Lambda lists every machine in every region, whatever its stock there")
	}
	if query.Disk > 0 && slices.ContainsFunc(shown, func(o price.Offer) bool { return o.Priced }) {
		a.notef("the prices leave out storage, which providers bill apart")
	}
	a.notePriceAges(shown, now)
}

// notePriceAges warns of old prices, and says how each kind is renewed.
func (a *app) notePriceAges(offers []price.Offer, now time.Time) {
	const (
		byRefresh = "`croft offers refresh` downloads new ones"
		byList    = "update your list and add it again"
		byHand    = "no feed can refresh them, but `croft offers add` takes your own"
	)
	type group struct {
		providers      []string
		newest, oldest int
	}
	groups := map[string]*group{}
	carried := feedProviders()
	for _, o := range offers {
		if !o.Stale(now) || o.Tier == price.Classic {
			continue
		}
		remedy, age := byRefresh, o.AgeDays(now)
		if o.Kind == price.List {
			remedy = byList
		} else if !slices.Contains(carried, o.Provider) {
			remedy = byHand
		}
		g := groups[remedy]
		if g == nil {
			g = &group{}
			groups[remedy] = g
		}
		if g.newest, g.oldest = min(cmp.Or(g.newest, age), age), max(g.oldest, age); len(g.providers) < 8 && !slices.Contains(g.providers, o.Provider) {
			g.providers = append(g.providers, o.Provider)
		}
	}
	for _, remedy := range []string{byRefresh, byHand, byList} {
		if g := groups[remedy]; g != nil {
			age := unit.Count(g.oldest, "day")
			if g.newest < g.oldest {
				age = unit.Thousands(g.newest) + " to " + age
			}
			slices.Sort(g.providers)
			a.notef("prices for %s are %s old; %s", strings.Join(g.providers, ", "), age, remedy)
		}
	}
}
