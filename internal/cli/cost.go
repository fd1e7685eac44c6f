package cli

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/core/estimate"
	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/hub"
	"github.com/croft/croft/internal/prices"
	"github.com/croft/croft/internal/sizing"
)

func (a *app) cost() *cobra.Command {
	flags := &costFlags{}
	cmd := &cobra.Command{
		Use:   "cost [CONFIG]",
		Short: "Estimate a training run's memory, time and cost on each GPU for rent",
		Long: `Estimate a training run's memory, time and cost on each GPU for rent.

The run is a Soup, Axolotl, LLaMA-Factory or torchtune config, or flags alone.
Flags override a config. The defaults shown are those without one.`,
		Example: `  croft cost -c soup.yaml
  croft cost -c axolotl.yml -g H100:8
  croft cost --model Qwen/Qwen3-8B --method qlora --seq-len 4096 --tokens 50M`,
		Args: needs(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if flags.set.Changed("runs") {
				return a.costOfRuns(flags, args)
			}
			return a.costOfPlan(cmd.Context(), flags, args)
		},
	}
	flags.register(cmd.Flags())
	return a.reports(cmd)
}

// costing is the answer for one plan.
type costing struct {
	sizing.Sized
	// shown are the quotes that are the result, and passed those that were left out because they do not fit.
	shown, passed []estimate.Quote
	// whole is set when the table leaves out none of shown.
	whole bool
}

func (a *app) costOfPlan(ctx context.Context, flags *costFlags, args []string) error {
	query, err := flags.query()
	if err != nil {
		return err
	}
	config, stated, err := flags.run(args)
	if err != nil {
		return err
	}
	if config.Plan.SingleCard && query.GPU.Count > 1 {
		return refuse.Errorf("this config is for a recipe that uses one card; take the count out of --gpu, or add --sharding zero3 for the distributed recipe")
	}
	dir, err := home.Own()
	if err != nil {
		return err
	}
	offers, err := prices.Load(dir)
	if err != nil {
		return err
	}
	sized, err := sizing.Size(ctx, config, stated, hub.New(os.Getenv))
	if err != nil {
		return err
	}
	sized.Plan.Trainer, sized.Plan.History = config.Trainer, a.history()
	ranking, err := sizing.Rank(sized.Plan, query, offers, flags.all)
	if err != nil {
		// A misspelt name explains more than the nearest offer does.
		search := price.NewSearch(query, 1)
		for _, offer := range offers {
			search.Add(offer)
		}
		return cmp.Or(checkOfferNames(query, search, search.Result()), err)
	}
	named := len(query.GPU.Models) > 0
	c := costing{Sized: sized, shown: ranking.Quotes, whole: flags.all}
	if !flags.all {
		c.shown = estimate.Fewest(c.shown)
	}
	if unfit := slices.IndexFunc(c.shown, func(q estimate.Quote) bool { return q.Fit != estimate.Fits }); unfit > 0 && !flags.all && !named {
		c.shown, c.passed = c.shown[:unfit], c.shown[unfit:]
	}
	a.warn(c.Warnings)
	if len(ranking.Unknown) > 0 && (named || flags.all) {
		a.notef("left out %s, whose speed or memory croft does not know", strings.Join(ranking.Unknown, ", "))
	}
	var leading []price.Offer
	for _, q := range c.shown[:min(costRows, len(c.shown))] {
		leading = append(leading, q.Offer)
	}
	a.notePriceAges(leading, time.Now())
	if a.asJSON {
		return printJSON(a, c.entries())
	}
	a.printCosting(c, config.Trainer)
	return nil
}
