// Package providertest has stand-ins for RunPod, Lambda and Vast.ai, and the suite that every provider passes.
//
// A stand-in listens on loopback, and checks each request and reply against the vendor's
// API description. Its machines run their real boot script and a real sshd, in process and
// mount namespaces of their own. They share the test's network and temporary folder.
//
// The stand-ins go beyond the descriptions in amend, and here:
//   - RunPod: args as JSON with entrypoint and cmd, from its guide to templates; and a pod's own
//     key working with GraphQL's podTerminate and not with REST, from one user's report.
//   - Lambda: the body of a 429, from third parties.
//   - Vast.ai: paths that end in a slash and a 429 in plain text, from its guides and its client.
//   - Assumed: RunPod's and Vast.ai's words for a quota, and Vast.ai's for a bad key or no credit.
package providertest

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/unit"
)

// Op is a kind of call.
type Op string

// The kinds of call.
const (
	Quote   Op = "quote"
	Create  Op = "create"
	List    Op = "list"
	Destroy Op = "destroy"
	// other is one that only some vendors have.
	other Op = "other"
)

// Fault is what may befall a call.
type Fault string

// The faults. Only a call that meets LostReply takes effect.
const (
	NoStock   Fault = "no stock"
	NoCredit  Fault = "no credit"
	Quota     Fault = "quota"
	BadKey    Fault = "bad key"
	Invalid   Fault = "invalid"
	Throttled Fault = "throttled"
	// Outage is a gateway's error page, which repeats the request, key and all.
	Outage    Fault = "outage"
	LostReply Fault = "lost reply"
	// Garbled is a success with nothing in it.
	Garbled Fault = "garbled"
	// Pass lets a call through, so that a fault can befall a later one.
	Pass Fault = ""
)

// Offer is a machine for rent. RunPod sells up to Count cards of it, at Hourly/Count each.
type Offer struct {
	// Card is as nvidia-smi names it.
	Card      string
	MemoryGiB int
	Count     int
	Region    string
	// Hourly leaves out the disk, which RunPod and Vast.ai add. An interruptible one at Vast.ai is half as much.
	Hourly unit.USD
	// CUDA is the driver's.
	CUDA    string
	SoldOut bool
}

// The cards of the offers that a stand-in starts with.
const (
	A10  = "NVIDIA A10"
	A100 = "NVIDIA A100-SXM4-80GB"
	H100 = "NVIDIA H100 80GB HBM3"
)

// Every offer has these for each card, but RunPod does not say so.
const (
	cpusPerCard = 16
	gibPerCard  = 128
)

// reply is a vendor's. One that is undescribed is known to occur, though the description lacks it.
type reply struct {
	status      int
	body        any
	header      http.Header
	undescribed bool
}

type object = map[string]any

// route is a call. Its path is as the description has it.
type route struct {
	op           Op
	method, path string
	serve        func(r *http.Request, body []byte) reply
}

// dialect is a vendor's part of a stand-in.
type dialect struct {
	variable, description string
	routes                []route
	refusal               func(Op, Fault) reply
	// tooSoon judges a call by those before it that were let in.
	tooSoon func(op Op, now time.Time, before []call) bool
	// slash is set if paths end with one.
	slash bool
}

type call struct {
	op Op
	at time.Time
}

// StandIn is one account at one vendor. Its methods are safe for concurrent use.
type StandIn struct {
	// Endpoint is for the fleet, and Environ gives Key as NAME=value.
	Endpoint, Key string
	Environ       []string

	t       testing.TB
	backend string
	dialect
	checker *checker
	hollow  bool

	mu          sync.Mutex
	offers      []Offer
	machines    []*machine
	made        int
	sshd        SSHD
	faults      map[Op][]Fault
	calls       map[Op]int
	afterCreate func(name string)
	now         func() time.Time
	admitted    []call
	breaches    int
	// keyNames are the SSH keys that Lambda has, and ended is the last machine that it terminated.
	keyNames []string
	ended    *machine
}

// Start starts a stand-in for farm.RunPod, farm.Lambda or farm.Vast, which lasts as long as the test. It needs root and sshd.
// It offers one A10 at $0.60 and one A100 at $1.80 in us-east-1, and up to two H100s for $6 in eu-west-1.
func Start(t testing.TB, backend string) *StandIn {
	t.Helper()
	needMachines(t)
	return start(t, backend, false)
}

// StartHollow is Start with machines that are only entries in a list, and needs nothing.
func StartHollow(t testing.TB, backend string) *StandIn {
	t.Helper()
	return start(t, backend, true)
}

func start(t testing.TB, backend string, hollow bool) *StandIn {
	t.Helper()
	s := &StandIn{Key: "account-" + rand.Text(), t: t, backend: backend, hollow: hollow, faults: map[Op][]Fault{}, calls: map[Op]int{}}
	s.offers = []Offer{
		{Card: A10, MemoryGiB: 24, Count: 1, Region: "us-east-1", Hourly: 600_000, CUDA: "12.4"},
		{Card: A100, MemoryGiB: 80, Count: 1, Region: "us-east-1", Hourly: 1_800_000, CUDA: "12.8"},
		{Card: H100, MemoryGiB: 80, Count: 2, Region: "eu-west-1", Hourly: 6 * unit.Dollar, CUDA: "13.0"},
	}
	switch backend {
	case farm.RunPod:
		s.dialect = runpodDialect(s)
	case farm.Lambda:
		s.dialect = lambdaDialect(s)
	case farm.Vast:
		s.dialect = vastDialect(s)
	default:
		t.Fatalf("there is no stand-in for %q", backend)
	}
	s.checker = newChecker(t, s.description)
	mux := http.NewServeMux()
	for _, each := range s.routes {
		pattern := each.method + " " + each.path
		if s.slash {
			pattern += "/{$}"
		}
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { s.handle(each, w, r) })
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the %s stand-in has no %s %s", backend, r.Method, r.URL.Path)
		http.NotFound(w, r)
	})
	t.TempDir() // so that folders are removed only after what follows
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		server.Close()
		s.mu.Lock()
		defer s.mu.Unlock()
		for len(s.machines) > 0 {
			s.remove(s.machines[0])
		}
	})
	s.Endpoint, s.Environ = server.URL, []string{s.variable + "=" + s.Key}
	return s
}

func (s *StandIn) handle(route route, w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the caller has gone
	}
	s.checker.request(route, r, body)
	s.mu.Lock()
	fault, made := s.fault(route, r), s.made
	var answer reply
	switch fault {
	case Pass, LostReply:
		answer = route.serve(r, body)
	case Garbled:
		answer = reply{status: http.StatusOK, body: object{}, undescribed: true}
	case Outage:
		answer = reply{status: http.StatusBadGateway, body: r.Header.Get("Authorization") + "\x1b[2J " + string(body), undescribed: true}
	default:
		answer = s.refusal(route.op, fault)
	}
	hook, name := s.afterCreate, ""
	if s.made > made {
		name = s.machines[len(s.machines)-1].Name
	}
	s.mu.Unlock()
	if hook != nil && name != "" {
		hook(name)
	}
	if fault == LostReply {
		panic(http.ErrAbortHandler)
	}
	s.answer(route, w, r, answer)
}

func (s *StandIn) answer(route route, w http.ResponseWriter, r *http.Request, answer reply) {
	var body bytes.Buffer
	w.Header().Set("Content-Type", "application/json")
	if text, ok := answer.body.(string); ok {
		w.Header().Set("Content-Type", "text/plain")
		body.WriteString(text)
	} else if answer.body != nil {
		s.check(json.NewEncoder(&body).Encode(answer.body))
	}
	for name, values := range answer.header {
		w.Header()[name] = values
	}
	if !answer.undescribed {
		s.checker.reply(route, r, answer.status, w.Header(), body.Bytes())
	}
	w.WriteHeader(answer.status)
	_, _ = w.Write(body.Bytes()) // the caller may have gone, as a machine that ends itself has
}

// fault says what befalls a call. One with a machine's own key is left to its route.
func (s *StandIn) fault(route route, r *http.Request) Fault {
	if s.caller(r) != nil && (route.op == Destroy || route.op == other) {
		return Pass
	}
	s.calls[route.op]++
	if r.Header.Get("Authorization") != "Bearer "+s.Key {
		return BadKey
	}
	if s.now != nil {
		if s.tooSoon(route.op, s.now(), s.admitted) {
			s.breaches++
			return Throttled
		}
		s.admitted = append(s.admitted, call{route.op, s.now()})
	}
	if faults := s.faults[route.op]; len(faults) > 0 {
		s.faults[route.op] = faults[1:]
		return faults[0]
	}
	return Pass
}

// caller returns the machine whose own key a call has, if any.
func (s *StandIn) caller(r *http.Request) *machine {
	return s.find(func(m *machine) bool { return r.Header.Get("Authorization") == "Bearer "+m.key })
}

func (s *StandIn) find(is func(*machine) bool) *machine {
	if at := slices.IndexFunc(s.machines, is); at >= 0 {
		return s.machines[at]
	}
	return nil
}

func (s *StandIn) byID(id string) *machine {
	return s.find(func(m *machine) bool { return m.ID == id })
}

// within counts the calls of a kind, or of any kind, in the period up to now.
func within(period time.Duration, op Op, now time.Time, calls []call) (n int) {
	for _, c := range calls {
		if (op == "" || c.op == op) && now.Sub(c.at) < period {
			n++
		}
	}
	return n
}

// check does not stop the test, which only the test's own goroutine may do.
func (s *StandIn) check(err error) bool {
	s.t.Helper()
	if err != nil {
		s.t.Errorf("the %s stand-in: %v", s.backend, err)
	}
	return err == nil
}

// Fleet is one that rents from the stand-in.
func (s *StandIn) Fleet() farm.Fleet {
	return farm.Fleet{Name: s.backend, Backend: s.backend, MaxWorkers: 1, Rental: &farm.RentalSettings{Endpoint: s.Endpoint}}
}

// Getenv gives Environ's variables, and no others.
func (s *StandIn) Getenv(name string) string {
	if name != s.variable {
		return ""
	}
	return s.Key
}

// Inject has the next calls of a kind meet faults, one each.
func (s *StandIn) Inject(op Op, faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[op] = append(s.faults[op], faults...)
}

// Calls counts those of a kind, refused or not, but for those made with a machine's own key.
func (s *StandIn) Calls(op Op) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[op]
}

// AfterCreate has a function called once a machine is made and before the reply, which waits for it.
func (s *StandIn) AfterCreate(hook func(name string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.afterCreate = hook
}

// SetPrice changes a card's offer, and the rate of the machines that were made from it.
func (s *StandIn) SetPrice(card string, hourly unit.USD) {
	s.change(card, func(o *Offer) { o.Hourly = hourly })
}

// SellOut takes a card's offer out of stock.
func (s *StandIn) SellOut(card string) { s.change(card, func(o *Offer) { o.SoldOut = true }) }

func (s *StandIn) change(card string, change func(*Offer)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.offers {
		if s.offers[i].Card == card {
			change(&s.offers[i])
		}
	}
	for _, m := range s.machines {
		if m.offer.Card == card {
			change(&m.offer)
		}
	}
}

// Enforce has the vendor's rate limits applied, by a clock.
func (s *StandIn) Enforce(now func() time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.now = now
}

// Breaches counts the calls that came sooner than the limits allow.
func (s *StandIn) Breaches() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.breaches
}
