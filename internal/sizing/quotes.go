package sizing

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/croft/croft/internal/core/estimate"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/refuse"
)

// Ranking is a plan's quotes, best first.
type Ranking struct {
	Quotes []estimate.Quote
	// Unknown names the cards that match but cannot be estimated.
	Unknown []string
}

// Fits reports whether the best quote does.
func (r Ranking) Fits() bool { return len(r.Quotes) > 0 && r.Quotes[0].Fit == estimate.Fits }

// Rank quotes a plan on the offers that match a query, once for each provider, card and number of cards.
//
// A count in the query is the number of cards that the run uses. Without one, a
// sharded plan is tried on up to eight, and any other on each provider's smallest
// machine, unless no card at all can hold it. With every set, all counts are tried.
func Rank(plan estimate.Plan, query price.Query, offers []price.Offer, every bool) (Ranking, error) {
	query.Memory = max(query.Memory, plan.HostMemory())
	query.GPU.Spec = query.GPU.Listed()
	// A classic price leaves out the CPUs and memory, so it is not what a run would cost.
	offers = slices.DeleteFunc(slices.Clone(offers), func(o price.Offer) bool { return o.Tier == price.Classic })
	query.GPU.Models = withSubstrings(query, offers)
	if miss := query.Find(offers).Miss; miss != nil {
		return Ranking{}, refuse.Errorf("%s", strings.Join(miss.Lines(), "\n"))
	}
	stated := query.GPU.Count
	rank := func(choice estimate.Choice, counts ...int) Ranking {
		var found []price.Offer
		for _, count := range counts {
			sized := query
			sized.GPU.Count = count
			found = append(found, sized.Find(offers).Offers...)
		}
		quotes, unknown := plan.Quotes(cheapestOfEach(found), choice)
		return Ranking{quotes, unknown}
	}
	var ranking Ranking
	switch sharded := plan.Sharding != "" || plan.Tensor > 1 || plan.Context > 1; {
	case stated > 0:
		ranking = rank(estimate.Choice{Cards: stated, Shard: true}, stated)
	case plan.SingleCard:
		ranking = rank(estimate.Choice{Cards: 1}, 1)
	case sharded, every:
		ranking = rank(estimate.Choice{Shard: true}, 1, 2, 4, 8)
	default:
		if ranking = rank(estimate.Choice{}, 1); !ranking.Fits() && query.GPU.IsZero() {
			if spread := rank(estimate.Choice{Shard: true}, 1, 2, 4, 8); spread.Fits() {
				ranking = spread
			}
		}
	}
	switch {
	case len(ranking.Quotes) > 0:
		return ranking, nil
	case len(ranking.Unknown) > 0:
		return Ranking{}, refuse.Errorf("croft does not know the speed or the memory of %s; it knows %s", strings.Join(ranking.Unknown, ", "), strings.Join(estimate.CardNames(), ", "))
	}
	return Ranking{}, refuse.Errorf("no machine's cards divide into the config's parallel groups; give --gpu a count that is a multiple of their size")
}

// withSubstrings gives the query's models, or where no card goes by one, the cards whose names contain it, as `soup cost` matches.
func withSubstrings(query price.Query, offers []price.Offer) (models []string) {
	fold := func(name string) string {
		return strings.Map(func(r rune) rune {
			if r == ' ' || r == '-' || r == '_' {
				return -1
			}
			return unicode.ToLower(r)
		}, name)
	}
	cards := map[string]gpu.Card{}
	for _, offer := range offers {
		cards[offer.GPU.Model] = *offer.GPU
	}
	all := slices.Collect(maps.Values(cards))
	for _, model := range query.GPU.Models {
		var containing []string
		if !slices.ContainsFunc(all, gpu.Spec{Models: []string{model}}.Listed().Matches) {
			containing = slices.DeleteFunc(slices.Sorted(maps.Keys(cards)), func(name string) bool { return !strings.Contains(fold(name), fold(model)) })
		}
		if models = append(models, containing...); len(containing) == 0 {
			models = append(models, model)
		}
	}
	return models
}

// cheapestOfEach drops the dearer regions and tiers of a provider's machines with the same cards.
func cheapestOfEach(offers []price.Offer) []price.Offer {
	type key struct {
		provider, card string
		count          int
	}
	slices.SortStableFunc(offers, price.Compare)
	seen := map[key]bool{}
	return slices.DeleteFunc(offers, func(o price.Offer) bool {
		k := key{o.Provider, o.GPU.Model, o.Count}
		repeat := seen[k]
		seen[k] = true
		return repeat
	})
}
