package cli

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/prices"
)

func feedProviders() []string { return prices.Providers(prices.Feeds()) }

func feedVariable(feed prices.Feed) string { return "CROFT_" + strings.ToUpper(feed.Name) + "_URL" }

func (a *app) offersRefresh() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "refresh",
		Short: "Download current prices",
		Long: "Download current prices from Vast.ai's search and from the gpuhunt and SkyPilot feeds, none of which needs an account.\n" +
			"A provider whose download fails or is cut off keeps its old prices, and the exit status is then 1.",
		Args: needs(0, 0),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	providers := flags.StringSlice("provider", nil, "refresh only these `PROVIDERS`")
	feeds := flags.StringSlice("feed", nil, "use only these `FEEDS`: vast, gpuhunt, skypilot")
	for _, feed := range prices.Feeds() {
		flags.String(feed.Name+"-url", "", "base `URL` of the "+feed.Name+" feed (default $"+feedVariable(feed)+", or the public one)")
	}
	flags.String("timeout", "2m", "give up on a download after this `DURATION`")
	force := flags.Bool("force", false, "accept a download that is much shorter or older than the last")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		timeout := unit.Duration(2 * time.Minute)
		if err := parseOfferFlag(cmd, "timeout", unit.ParseDuration, &timeout); err != nil {
			return err
		}
		if timeout == 0 {
			return refuse.Errorf("--timeout leaves no time for a download; try 2m")
		}
		refresh := prices.Refresh{Timeout: timeout.Std(), Force: *force, Providers: providerNames(*providers)}
		if refresh.Feeds, err = chooseFeeds(cmd, *feeds); err != nil {
			return err
		}
		carried := prices.Providers(refresh.Feeds)
		for _, provider := range refresh.Providers {
			if !slices.Contains(carried, provider) {
				return refuse.Errorf("no feed in use carries %.40q (`croft offers add` takes prices of your own)%s", provider, refuse.Hint(provider, carried))
			}
		}
		named := len(refresh.Providers) > 0
		if !named {
			refresh.Providers = carried
		}
		h, err := a.pricesHome()
		if err != nil {
			return err
		}
		if a.notices.terminal {
			a.notef("downloading prices for %s", unit.Count(len(refresh.Providers), "provider"))
		}
		return a.reportRefresh(refresh.Run(cmd.Context(), h.Dir, time.Now()), named)
	}
	return a.reports(cmd)
}

// chooseFeeds returns the named feeds, or all, at the addresses that flags and the environment give.
func chooseFeeds(cmd *cobra.Command, names []string) ([]prices.Feed, error) {
	var feeds []prices.Feed
	var known []string
	for _, feed := range prices.Feeds() {
		known = append(known, feed.Name)
		flag := cmd.Flags().Lookup(feed.Name + "-url")
		if address := cmp.Or(flag.Value.String(), os.Getenv(feedVariable(feed))); address != "" || flag.Changed {
			if u, err := url.Parse(address); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery != "" {
				return nil, refuse.Errorf("--%s or %s is not a base address such as https://mirror.example/prices", flag.Name, feedVariable(feed))
			}
			feed.Addresses = []string{address}
		}
		if len(names) == 0 || slices.Contains(names, feed.Name) {
			feeds = append(feeds, feed)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, refuse.Errorf("unknown feed %.40q%s", name, refuse.Hint(name, known))
		}
	}
	return feeds, nil
}

// refreshJSON is what a refresh did for one provider.
type refreshJSON struct {
	Provider string   `json:"provider"`
	Updated  bool     `json:"updated"`
	Offers   int      `json:"offers,omitempty"`
	Source   string   `json:"source,omitempty"`
	AsOf     string   `json:"as_of,omitempty"`
	Errors   []string `json:"errors"`
}

// reportRefresh prints the outcomes. Feeds drop providers now and then, so that is a failure only for one that was named.
func (a *app) reportRefresh(outcomes []prices.Outcome, named bool) error {
	var rows []refreshJSON
	t := &table{header: []string{"PROVIDER", "RESULT", "OFFERS", "SOURCE", "AS OF"}}
	updated, failed := 0, 0
	for _, o := range outcomes {
		row := refreshJSON{Provider: o.Provider, Updated: o.Offers > 0, Offers: o.Offers, Source: o.Origin.Source, Errors: []string{}}
		result, count := cell{"not in any feed", dim}, ""
		dropped := o.NotCarried() && !named
		switch {
		case row.Updated:
			updated++
			result, count, row.AsOf = cell{"updated", green}, unit.Thousands(o.Offers), o.Origin.AsOf.Format(time.DateOnly)
		case !dropped:
			failed++
			result = cell{"failed; left as it was", red}
		}
		for _, problem := range o.Problems {
			if row.Errors = append(row.Errors, problem.Error()); !dropped {
				a.notef("%s: %v", o.Provider, problem)
			}
		}
		rows = append(rows, row)
		t.add(text(o.Provider), result, text(count), text(row.Source), text(row.AsOf))
	}
	if !a.asJSON {
		a.printTable(t)
	} else if err := printJSON(a, rows); err != nil {
		return err
	}
	switch {
	case updated == 0:
		return errors.New("no prices were updated, and the old ones are kept; check the network and the feeds' addresses")
	case failed > 0:
		return errors.New("the old prices are kept for " + unit.Count(failed, "provider"))
	}
	return nil
}
