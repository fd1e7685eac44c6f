package rental

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/rent"
)

const (
	// Quotes are compared up to the first of these ages, and ordered from up to the second.
	quoteAge = time.Minute
	fresh    = 10 * time.Second
	// An offer is passed over for this long after it was out of stock, or made a bad machine.
	shunSoldOut = 2 * time.Minute
	shunFaulty  = 5 * time.Minute
	// mostEnquiries is how often in quoteAge one question is put to a provider for anything but an order.
	mostEnquiries = 3
	// mostStrikes is the number of bad machines or orders in a row after which nothing more is rented for a job.
	mostStrikes = 3
)

// shop is what has been learnt of offers.
type shop struct {
	// quotes are by fleet and queries, and asking has the fleets that are being asked.
	quotes  map[string]quoted
	asking  map[string]bool
	shunned map[offerKey]shunning
	strikes map[job.ID]strikes
	// verdicts spare a long queue from going through all the quotes at each turn, to no end.
	verdicts map[verdictKey]verdict
}

type verdictKey struct {
	job     job.ID
	request string
}

type verdict struct {
	rent.Wait
	at time.Time
}

type quoted struct {
	quotes []rent.Quote
	at     time.Time
}

// offerKey identifies an offer, or with no token all those of its kind.
type offerKey struct {
	fleet, instanceType, tier, region, token string
	count                                    int
	spot                                     bool
}

type shunning struct {
	why   string
	until time.Time
	// tenant is whose machine or order it was, if anyone's. why may quote their job.
	tenant *ledger.Owner
}

type strikes struct {
	count int
	last  string
}

func newShop() shop {
	return shop{
		quotes: map[string]quoted{}, asking: map[string]bool{}, shunned: map[offerKey]shunning{}, strikes: map[job.ID]strikes{}, verdicts: map[verdictKey]verdict{},
	}
}

func (s *shop) forget() {
	clear(s.quotes)
	clear(s.shunned)
	clear(s.strikes)
	clear(s.verdicts)
}

func (s *shop) prune(d rent.Demand, now time.Time) {
	maps.DeleteFunc(s.quotes, func(_ string, q quoted) bool { return now.Sub(q.at).Abs() > quoteAge })
	maps.DeleteFunc(s.verdicts, func(_ verdictKey, v verdict) bool { return now.Sub(v.at).Abs() > fresh/2 })
	maps.DeleteFunc(s.shunned, func(_ offerKey, each shunning) bool { return !now.Before(each.until) })
	maps.DeleteFunc(s.strikes, func(id job.ID, _ strikes) bool {
		at := slices.IndexFunc(d.Needs, func(n rent.Need) bool { return n.Job == id })
		return id != 0 && (at < 0 || len(d.Needs[at].On) > 0)
	})
}

func keyOfOffer(fleet string, q rent.Quote) offerKey {
	return offerKey{fleet, q.InstanceType, q.Tier, q.Region, q.Token, q.Count, q.Spot}
}

func (s *shop) shun(r *rent.Rental, q rent.Quote, why string, until time.Time) {
	s.shunned[keyOfOffer(r.Fleet.Name, q)] = shunning{why, until, r.Tenant}
}

// against tells an owner why an offer is passed over, if it is.
func (s *shop) against(fleet string, q rent.Quote, owner ledger.Owner) string {
	found, ok := s.shunned[keyOfOffer(fleet, q)]
	if q.Token = ""; !ok {
		found = s.shunned[keyOfOffer(fleet, q)]
	}
	if found.tenant != nil && *found.tenant != owner {
		return "the offer that suits it has just failed a colleague"
	}
	return found.why
}

func (s *shop) strike(id job.ID, why string) { s.strikes[id] = strikes{s.strikes[id].count + 1, why} }

func keyOfQuotes(f farm.Fleet, w rent.Work) string {
	queries, _ := json.Marshal(w.Queries(f)) // plain values cannot fail
	return f.Name + " " + string(queries)
}

// Terms returns those of a fleet's provider. It refuses a fleet whose machines may outlive croft, unless that was accepted.
func (l *Loop) Terms(f farm.Fleet) (rent.Terms, error) {
	p, err := l.provider(f)
	if err != nil {
		return rent.Terms{}, err
	}
	terms := p.Terms()
	if terms.Unattended != "" && !f.Rental.AllowUnattended {
		otherwise := ", or `key_on_machine: true` to trust its machines with the account's key"
		if f.Backend == farm.CoreWeave {
			otherwise = ""
		}
		err = refuse.Errorf("a machine there may go on billing if croft never returns: %s; give fleet %s `allow_unattended: true` to accept that%s", terms.Unattended, f.Name, otherwise)
	}
	return terms, err
}

// enquiry is the latest answer to a question that has been asked some times since a moment.
type enquiry struct {
	since  time.Time
	times  int
	market rent.Market
	err    error
}

// Market asks a fleet's provider what it has for some work. A question that keeps being asked, as by a script
// that submits many jobs, gets its last answer for a while: the provider's rate limit is needed for renting.
func (l *Loop) Market(ctx context.Context, f farm.Fleet, w rent.Work) (rent.Market, error) {
	key, now := keyOf(f)+keyOfQuotes(f, w), l.now()
	l.mu.Lock()
	maps.DeleteFunc(l.enquiries, func(_ string, e enquiry) bool { return now.Sub(e.since).Abs() >= quoteAge })
	e := l.enquiries[key]
	l.mu.Unlock()
	if e.times >= mostEnquiries {
		return e.market, e.err
	}
	m, err := l.quote(ctx, f, w)
	if err == nil || lasting(err) != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		e = l.enquiries[key]
		l.enquiries[key] = enquiry{cmp.Or(e.since, now), e.times + 1, m, err}
	}
	return m, err
}

func (l *Loop) quote(ctx context.Context, f farm.Fleet, w rent.Work) (rent.Market, error) {
	p, err := l.provider(f)
	if err != nil {
		return rent.Market{}, err
	}
	m := rent.Market{Fleet: f, Terms: p.Terms(), Room: rent.MostWorkers(f)}
	for _, query := range w.Queries(f) {
		quotes, err := p.Quote(ctx, query)
		if err != nil {
			return m, err
		}
		m.Quotes = append(m.Quotes, quotes...)
	}
	return m, nil
}

// ask gets new quotes, unless the fleet is being asked already.
func (l *Loop) ask(f farm.Fleet, w rent.Work) {
	if l.shop.asking[f.Name] {
		return
	}
	l.shop.asking[f.Name] = true
	l.start(callTime, func(ctx context.Context) func() {
		m, err := l.quote(ctx, f, w)
		key := l.fingerprint(f)
		return func() {
			delete(l.shop.asking, f.Name)
			// A quote that works says nothing of orders, whose failures go on counting.
			if a := l.accountOf(f); err != nil {
				l.setback(a, err)
			} else {
				a.purchases.err, a.quotedKey, l.shop.quotes[keyOfQuotes(f, w)] = nil, key, quoted{m.Quotes, l.at}
			}
		}
	})
}

// setback holds an account's quotes and orders back after an error.
func (l *Loop) setback(a *account, err error) {
	if refusal := lasting(err); refusal != nil {
		l.log.Warn("a fleet is stopped", "fleet", a.fleet.Name, "error", err)
		a.stop = stop{*refusal, l.at.Add(stopFor)}
		return
	}
	a.purchases.note(err, l.at)
}

// queryOf returns the query that a quote answered.
func queryOf(f farm.Fleet, w rent.Work, q rent.Quote) price.Query {
	queries := w.Queries(f)
	for _, query := range slices.Backward(queries) {
		if query.Spot == q.Spot && query.GPU.Count <= q.Count {
			return query
		}
	}
	return queries[0]
}

func troubleOf(err error) rent.Trouble {
	if refusal, ok := errors.AsType[*rent.Refusal](err); ok {
		return refusal.Trouble
	}
	return ""
}

func (s stop) String() string {
	return fmt.Sprintf("%s; it is tried again at %s UTC, or after `croft doctor` or `croft farm apply`", strings.TrimSuffix(s.Message, "."), s.until.UTC().Format("15:04"))
}
