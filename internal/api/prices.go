package api

import (
	"cmp"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/croft/croft/internal/core/estimate"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/pricefeed"
	"github.com/croft/croft/internal/format/trainer"
	"github.com/croft/croft/internal/prices"
	"github.com/croft/croft/internal/sizing"
)

// regionsPerMachine is about how many offers one machine may have.
const regionsPerMachine = 60

// pricing lets one request at a time read the price table, which may be large and is never kept.
var pricing sync.Mutex

// Offers are the machines that fit a request, cheapest first, each in its cheapest region.
type Offers struct {
	Offers []Offer `json:"offers"`
	More   bool    `json:"more"`
	// Miss says why there are none.
	Miss []string `json:"miss,omitempty"`
}

// Estimates are a training run on each kind of machine: those that it fits first, then the cheapest.
type Estimates struct {
	Estimates []Estimate `json:"estimates"`
}

// Estimate is a training run on one machine. Its keys mean what they do in `croft cost --json`.
type Estimate struct {
	Provider  string       `json:"provider"`
	GPU       string       `json:"gpu"`
	Count     int          `json:"gpu_count"`
	AsOf      string       `json:"as_of"`
	Hourly    unit.USD     `json:"cost_per_hr"`
	Hours     float64      `json:"duration_hrs"`
	HoursLow  float64      `json:"duration_hrs_low"`
	HoursHigh float64      `json:"duration_hrs_high"`
	Total     float64      `json:"total_cost"`
	TotalLow  float64      `json:"total_cost_low"`
	TotalHigh float64      `json:"total_cost_high"`
	PeakGiB   float64      `json:"peak_mem_gib"`
	Fit       estimate.Fit `json:"fit"`
	Fastest   bool         `json:"fastest"`
	Doubts    []string     `json:"confidence_reasons"`
}

// Models are those that can be estimated.
type Models struct {
	Models []string `json:"models"`
}

func (r routes) priceRoutes() []route {
	narrowing := []string{"gpu", "provider", "region", "spot"}
	return []route{
		gives("GET /v1/offers", "List the machines for rent that fit a request, by the server's prices", viewers, r.offers).
			query(slices.Concat(narrowing, []string{"gpu_mem", "cpus", "memory", "limit"})...),
		gives("GET /v1/cost", "Estimate fine-tuning a built-in model on each machine for rent", viewers, r.cost).
			query(slices.Concat([]string{"model", "method", "tokens", "seq_len"}, narrowing)...),
		gives("GET /v1/cost/models", "List the built-in models", viewers, r.models),
	}
}

// offerQuery reads the keys that narrow both offers and estimates.
func offerQuery(q *queryReader) (query price.Query) {
	readKey(q, "gpu", gpu.ParseSpec, &query.GPU.Spec)
	readKey(q, "provider", func(name string) ([]string, error) { return []string{pricefeed.ProviderName(name)}, nil }, &query.Providers)
	readKey(q, "region", func(name string) ([]string, error) { return []string{name}, nil }, &query.Regions)
	readKey(q, "spot", oneOf("true", "false"), new(string))
	query.Spot = q.Get("spot") == "true"
	return query
}

func (r routes) offers(req *http.Request) (Offers, error) {
	q, limit := &queryReader{Values: req.URL.Query()}, defaultPage
	query := offerQuery(q)
	readKey(q, "gpu_mem", unit.ParseBytes, &query.GPU.Memory)
	readKey(q, "cpus", unit.ParseCPUs, &query.CPUs)
	readKey(q, "memory", unit.ParseBytes, &query.Memory)
	readKey(q, "limit", wholeBetween(1, LargestPage), &limit)
	if err := cmp.Or(q.err, query.GPU.Validate()); err != nil {
		return Offers{}, err
	}
	pricing.Lock()
	defer pricing.Unlock()
	search := price.NewSearch(query, limit*regionsPerMachine)
	if err := prices.Each(r.Self.Home, search.Add); err != nil {
		return Offers{}, err
	}
	result := search.Result()
	type machine struct {
		provider, instanceType, tier, card string
		count                              int
	}
	cut, seen := result.Matched > len(result.Offers), map[machine]bool{}
	distinct := slices.DeleteFunc(result.Offers, func(o price.Offer) bool {
		m := machine{o.Provider, o.InstanceType, o.Tier, o.GPU.Model, o.Count}
		repeat := seen[m]
		seen[m] = true
		return repeat
	})
	reply := Offers{Offers: OffersOf(distinct[:min(limit, len(distinct))], 0), More: cut || len(distinct) > limit}
	if result.Miss != nil {
		reply.Miss = result.Miss.Lines()
	}
	return reply, nil
}

func (routes) models(*http.Request) (reply Models, _ error) {
	for _, model := range estimate.Models() {
		reply.Models = append(reply.Models, model.Name)
	}
	return reply, nil
}

// builtInShape takes a name only as a key of the table: the server opens no file and asks no hub for a caller.
func builtInShape(name string) (estimate.Shape, error) {
	model, match := estimate.FindModel(name)
	if match == estimate.Exact {
		return model.Shape, nil
	} else if near := cmp.Or(model.Name, estimate.NearestModel(name)); near != "" {
		return estimate.Shape{}, refuse.Errorf("%.200q is not built in; did you mean %q?", name, near)
	}
	return estimate.Shape{}, refuse.Errorf("%.200q is not built in; `croft cost` can read any model's config.json", name)
}

func trainingPlan(q *queryReader) estimate.Plan {
	plan := trainer.Default().Plan
	var method string
	var tokens int64
	readKey(q, "model", builtInShape, &plan.Shape)
	readKey(q, "method", oneOf("full", "lora", "qlora"), &method)
	readKey(q, "tokens", wholeBetween[int64](1, 1e15), &tokens)
	readKey(q, "seq_len", wholeBetween(1, 1<<24), &plan.SeqLen)
	if q.err == nil && (tokens == 0 || q.Get("model") == "") {
		q.err = refuse.Errorf("an estimate needs a model and a number of tokens")
	}
	switch method {
	case "full":
		plan.Rank = 0
	case "qlora":
		plan.Quant = estimate.FourBit
	}
	if q.err == nil {
		plan.Data.Rows = (tokens + int64(plan.SeqLen) - 1) / int64(plan.SeqLen)
	}
	return plan
}

func (r routes) cost(req *http.Request) (Estimates, error) {
	q := &queryReader{Values: req.URL.Query()}
	plan, query := trainingPlan(q), offerQuery(q)
	if q.err != nil {
		return Estimates{}, q.err
	} else if query.GPU.Share > 0 {
		return Estimates{}, refuse.Errorf("gpu: estimates are of whole cards; leave the fraction out")
	}
	pricing.Lock()
	defer pricing.Unlock()
	offers, err := prices.Load(r.Self.Home)
	if err != nil {
		return Estimates{}, err
	}
	if plan.History, err = sizing.History(r.Self.Home); err != nil {
		return Estimates{}, err
	}
	ranking, err := sizing.Rank(plan, query, offers, true)
	var reply Estimates
	fastest := estimate.Fastest(ranking.Quotes)
	for i, quote := range ranking.Quotes {
		o, hours, dollars := quote.Offer, quote.Hours, quote.Dollars()
		reply.Estimates = append(reply.Estimates, Estimate{
			Provider: o.Provider, GPU: o.GPU.Model, Count: o.Count, AsOf: o.AsOf.Format(time.DateOnly), Hourly: o.Hourly,
			Hours: hours.Mid, HoursLow: hours.Low, HoursHigh: hours.High, Total: dollars.Mid, TotalLow: dollars.Low, TotalHigh: dollars.High,
			PeakGiB: estimate.GiB(quote.Memory.Peak()), Fit: quote.Fit, Fastest: i == fastest, Doubts: append([]string{}, quote.Doubts...),
		})
	}
	return reply, err
}
