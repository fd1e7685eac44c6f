package cli

import (
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/prices"
)

// offersPerLine is how many offers are fetched for each line of the table, where one line stands for a machine's many regions.
const offersPerLine = 60

func (a *app) offers() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "offers",
		Short: "List the machines for rent that fit a request, cheapest first",
		Long: "List the machines for rent that fit a request, cheapest first. A price is for the whole machine, and GPU memory is per card.\n" +
			"It needs no server and no network: prices are built in, until `croft offers refresh` downloads newer ones.",
		Example: `  croft offers --gpu H100:8
  croft offers --gpu 24GB.. --memory 64GB --region eu --spot
  croft offers --gpu-mem 9GB --time 6h`,
	}
	cmd.AddCommand(a.offersRefresh(), a.offersAdd(), a.offersRemove(), a.offersSources())
	flags := addOfferFlags(cmd)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		var names []string
		for _, child := range cmd.Commands() {
			names = append(names, child.Name())
		}
		if _, err := gpu.ParseSpec(args[0]); err == nil && refuse.Nearest(args[0], names) == "" {
			return refuse.Errorf("there is no command %q; to look for a card, write `croft offers --gpu %s`", args[0], args[0])
		}
		return refuse.Errorf("there is no command %q%s", args[0], refuse.Hint(args[0], names))
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return a.listOffers(cmd, flags) }
	return a.reports(cmd)
}

func (a *app) listOffers(cmd *cobra.Command, flags *offerFlags) error {
	query, err := flags.query(cmd)
	if err != nil {
		return err
	}
	lines, keep := flags.limit, flags.limit
	if !a.asJSON {
		if lines == 0 && !flags.all {
			lines = rowsForPeople
		}
		keep = lines * offersPerLine
	}
	// A search makes much garbage and keeps little, so at the usual pace it would collect every few megabytes.
	defer debug.SetGCPercent(debug.SetGCPercent(300))
	now := time.Now()
	search := price.NewSearch(query, keep)
	if err := a.eachOffer(flags.lists, now, search.Add); err != nil {
		return err
	}
	result := search.Result()
	if err := checkOfferNames(query, search, result); err != nil {
		return err
	}
	shown := result.Offers
	if a.asJSON {
		err = a.printOffersJSON(shown, query.Time.Std())
	} else {
		shown = a.printOffers(shown, lines, query.Time.Std(), now)
	}
	a.noteOffers(query, result, shown, now)
	return err
}

// eachOffer streams the table, and then the lists in files.
func (a *app) eachOffer(files []string, now time.Time, use func(price.Offer)) error {
	dir, err := home.Own()
	if err != nil {
		return err
	}
	if err := prices.Each(dir, use); err != nil {
		return err
	}
	for _, path := range files {
		summary, err := prices.ReadList(path, prices.ListName(path), now, use)
		if err != nil {
			return err
		}
		a.warn(summary.Warnings)
	}
	return nil
}

// checkOfferNames refuses a provider that is not in the table, and a model that is neither there nor in the catalogue.
func checkOfferNames(query price.Query, search *price.Search, result price.Result) error {
	known := search.Providers()
	for _, provider := range query.Providers {
		switch {
		case slices.Contains(known, provider):
		case slices.Contains(feedProviders(), provider):
			return refuse.Errorf("there are no prices for %s yet; `croft offers refresh --provider %[1]s` downloads them", provider)
		default:
			return refuse.Errorf("unknown provider %.40q%s", provider, refuse.Hint(provider, known))
		}
	}
	if result.Matched > 0 && len(query.GPU.Models) < 2 {
		return nil
	}
	cards := search.Cards()
	for _, model := range query.GPU.Models {
		_, catalogued := gpu.Identify(gpu.Listing{Name: model})
		if catalogued || slices.ContainsFunc(cards, gpu.Spec{Models: []string{model}}.Matches) {
			continue
		}
		var listed []string
		for _, card := range cards {
			listed = append(listed, card.Model)
		}
		if near := refuse.Nearest(model, append(gpu.ModelNames(), listed...)); near != "" {
			return refuse.Errorf("no offer has a GPU called %q; did you mean %q?", model, near)
		}
		const most = 60
		return refuse.Errorf("no offer has a GPU called %q; those on offer include %s", model, strings.Join(listed[:min(len(listed), most)], ", "))
	}
	return nil
}
