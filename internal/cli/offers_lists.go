package cli

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/prices"
)

func (a *app) offersAdd() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add FILE",
		Short: "Add a price list of your own, or your own hardware",
		Long: `Copy a CSV price list into the table, in place of any list of the same name. Only gpu and usd_per_hour are needed:

  gpu                the card's model
  usd_per_hour       for the whole machine; 0 is free, and empty is unknown
  gpu_count          default 1
  gpu_memory_gb      of one card; default: what croft knows of the model
  provider           default: the list's name
  as_of              as in 2026-07-20; default: the day the file last changed
  instance_type, region, tier, cpus, memory_gb, disk_gb, arch, gpu_vendor, spot_usd_per_hour, spot

A saved gpuhunt or SkyPilot file works too, with its provider as --name.`,
		Example: "  printf 'gpu,gpu_count,usd_per_hour\\nRTX 4090,2,0.30\\n' > lab.csv\n  croft offers add lab.csv",
		Args:    needs(1, 1),
	}
	given := cmd.Flags().String("name", "", "`NAME` of the list (default: the file's)")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		h, err := a.pricesHome()
		if err != nil {
			return err
		}
		name := cmp.Or(strings.ToLower(*given), prices.ListName(args[0]))
		summary, replaced, err := prices.AddList(h.Dir, args[0], name, time.Now())
		if err != nil {
			return err
		}
		if a.warn(summary.Warnings); a.asJSON {
			return printJSON(a, struct {
				Name     string `json:"name"`
				Offers   int    `json:"offers"`
				Replaced bool   `json:"replaced"`
			}{name, summary.Offers, replaced})
		}
		verb := "added"
		if replaced {
			verb = "replaced"
		}
		a.printf("%s the list %s: %s\n", verb, name, unit.Count(summary.Offers, "offer"))
		return nil
	}
	return a.reports(cmd)
}

func (a *app) offersRemove() *cobra.Command {
	return &cobra.Command{
		Use:     "remove NAME",
		Aliases: []string{"rm"},
		Short:   "Remove a price list that you added",
		Args:    needs(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			h, err := a.pricesHome()
			if err != nil {
				return err
			}
			return prices.RemoveList(h.Dir, strings.ToLower(args[0]))
		},
	}
}

// sourceJSON is a provider's offers from one source on one day.
type sourceJSON struct {
	Provider string     `json:"provider"`
	Kind     price.Kind `json:"kind"`
	Source   string     `json:"source"`
	AsOf     string     `json:"as_of"`
	Offers   int        `json:"offers"`
}

func (a *app) offersSources() *cobra.Command {
	type source struct {
		provider string
		price.Origin
	}
	return a.reports(&cobra.Command{
		Use:   "sources",
		Short: "Show where the prices came from, and how old they are",
		Args:  needs(0, 0),
		RunE: func(*cobra.Command, []string) error {
			now, counts := time.Now(), map[source]int{}
			if err := a.eachOffer(nil, now, func(o price.Offer) { counts[source{o.Provider, *o.Origin}]++ }); err != nil {
				return err
			}
			var rows []sourceJSON
			t := &table{header: []string{"PROVIDER", "OFFERS", "AS OF", "AGE", "KIND", "SOURCE"}, wrap: true}
			for _, s := range slices.SortedFunc(maps.Keys(counts), func(x, y source) int {
				return cmp.Or(cmp.Compare(x.provider, y.provider), y.AsOf.Compare(x.AsOf), cmp.Compare(x.Kind, y.Kind), cmp.Compare(x.Source, y.Source))
			}) {
				row := sourceJSON{s.provider, s.Kind, s.Source, s.AsOf.Format(time.DateOnly), counts[s]}
				rows = append(rows, row)
				t.add(text(row.Provider), text(unit.Thousands(row.Offers)), text(row.AsOf), ageCell(&s.Origin, now), text(string(row.Kind)), text(row.Source))
			}
			if a.asJSON {
				return printJSON(a, rows)
			}
			a.printTable(t)
			return nil
		},
	})
}
