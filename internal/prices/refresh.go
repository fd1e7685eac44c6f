package prices

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/unit"
)

// Refresh says what to download.
type Refresh struct {
	// Feeds are tried in order for each provider.
	Feeds     []Feed
	Providers []string
	// Timeout bounds each feed's download for each provider.
	Timeout time.Duration
	// Force accepts a download that is much shorter, or older, than the one it replaces.
	Force bool
}

// Outcome is what a refresh did for one provider.
type Outcome struct {
	Provider string
	// Offers is the number stored, from Origin. It is 0 if the old prices were kept.
	Offers int
	Origin price.Origin
	// Problems are the downloads that failed or were turned down, even if a later one served.
	Problems []error
}

// NotCarried reports whether the provider failed only because no feed has a file for it.
func (o Outcome) NotCarried() bool {
	return o.Offers == 0 && !slices.ContainsFunc(o.Problems, func(err error) bool { return !errors.Is(err, errNotCarried) })
}

const (
	downloadsAtOnce = 4
	// stalledDays is the age past which a feed that is rebuilt daily must have stopped collecting a provider.
	stalledDays = 7
)

// Run updates each provider's prices in the state folder home, and returns the outcomes
// in the order of Providers. A provider for which no feed gives a whole, plausible table keeps its old one.
func (r Refresh) Run(ctx context.Context, home string, now time.Time) []Outcome {
	outcomes := make([]Outcome, len(r.Providers))
	slots := make(chan struct{}, downloadsAtOnce)
	var group sync.WaitGroup
	for i, provider := range r.Providers {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			outcomes[i] = r.provider(ctx, home, provider, now)
		})
	}
	group.Wait()
	return outcomes
}

func (r Refresh) provider(ctx context.Context, home, provider string, now time.Time) Outcome {
	outcome := Outcome{Provider: provider}
	path := tablePath(home, price.Feed, provider)
	if err := checkNotNewer(path); err != nil {
		outcome.Problems = []error{err}
		return outcome
	}
	var old held
	if err := readTable(path, price.Feed, old.add); err != nil || r.Force {
		old = held{}
	}
	d := &download{scratch: folder(home, price.Feed), now: now}
	var best []price.Offer
	for _, feed := range r.Feeds {
		if !slices.Contains(feed.Providers, provider) || best != nil && best[0].AgeDays(now) <= stalledDays {
			continue
		}
		offers, problems := r.feed(ctx, d, feed, provider, old)
		outcome.Problems = append(outcome.Problems, problems...)
		if offers != nil && (best == nil || offers[0].AsOf.After(best[0].AsOf)) {
			best = offers
		}
	}
	if best == nil {
		return outcome
	}
	err := replace(path, func(emit func(price.Offer)) error {
		for _, offer := range best {
			emit(offer)
		}
		return nil
	})
	if err != nil {
		outcome.Problems = append(outcome.Problems, err)
		return outcome
	}
	outcome.Offers, outcome.Origin = len(best), *best[0].Origin
	return outcome
}

// feed returns the offers from the first of a feed's addresses that serves.
func (r Refresh) feed(ctx context.Context, d *download, feed Feed, provider string, old held) (offers []price.Offer, problems []error) {
	for _, address := range feed.Addresses {
		offers = nil
		limited, cancel := context.WithTimeout(ctx, r.Timeout)
		err := feed.read(d, limited, strings.TrimRight(address, "/"), provider, func(o price.Offer) { offers = append(offers, o) })
		cancel()
		if err == nil {
			err = old.allows(offers)
		}
		if err == nil {
			return offers, problems
		}
		problems = append(problems, fmt.Errorf("%s: %w", feed.Name, err))
	}
	return nil, problems
}

// held describes the table that a refresh would replace.
type held struct {
	offers int
	origin price.Origin
}

func (h *held) add(o price.Offer) { h.offers, h.origin = h.offers+1, *o.Origin }

// allows judges a download. One that was cut at the end of a line, before the server measured it, shows only by its length.
func (h *held) allows(offers []price.Offer) error {
	switch {
	case !slices.ContainsFunc(offers, func(o price.Offer) bool { return o.Priced }):
		return errors.New("it has no GPU machine with a price")
	case offers[0].Source == h.origin.Source && len(offers)*2 < h.offers:
		return fmt.Errorf("it has %s where the last had %s, as if cut off (--force accepts it)", unit.Count(len(offers), "offer"), unit.Thousands(h.offers))
	case offers[0].AsOf.Before(h.origin.AsOf):
		return fmt.Errorf("its prices are of %s, older than those held (--force accepts them)", offers[0].AsOf.Format(time.DateOnly))
	}
	return nil
}
