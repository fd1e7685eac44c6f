package api

import (
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/team"
)

const (
	// mostOpen bounds one account's requests under way, streams included.
	mostOpen = 1000
	// heldEach and heldInAll bound the JSON of requests under way. Whatever others hold, each account may hold a small body.
	heldEach  = 2 * guestBody
	heldInAll = 4 * guestBody
	// mostAddresses bounds the memory of failed logins.
	mostAddresses = 10_000
)

// Limits are rates, where zero is no limit. None applies to the server's own account on its socket.
type Limits struct {
	// Requests is per second and account. Two seconds' worth may come at once.
	Requests int
	// FailedLogins is per minute and address. A valid token is let in whatever its address has done.
	FailedLogins int
}

// DefaultLimits are far above what a person's commands and dashboard need.
func DefaultLimits() Limits { return Limits{Requests: 200, FailedLogins: 120} }

type limiter struct {
	Limits

	mu        sync.Mutex
	accounts  map[spender]*allowance
	addresses map[netip.Prefix]*rate.Limiter
	held      int
}

// spender keeps an account's viewers apart, as their tokens are handed to others.
type spender struct {
	owner  ledger.Owner
	viewer bool
}

type allowance struct {
	rate       *rate.Limiter
	open, held int
}

func newLimiter(limits Limits) *limiter {
	return &limiter{Limits: limits, accounts: map[spender]*allowance{}, addresses: map[netip.Prefix]*rate.Limiter{}}
}

// early answers a request that was not carried out, and may be repeated.
func early(wait time.Duration, format string, args ...any) error {
	return statusError{fmt.Errorf(format, args...), http.StatusTooManyRequests, wait}
}

// turn is a request under way.
type turn struct {
	of      *limiter
	account *allowance
	held    int
}

func (l *limiter) enter(caller team.Caller, metered bool) (*turn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := spender{caller.Owner, caller.Role == team.Viewer}
	a := l.accounts[key]
	if a == nil {
		a = &allowance{rate: rate.NewLimiter(rate.Limit(l.Requests), 2*l.Requests)}
		l.accounts[key] = a
	}
	switch {
	case a.open == mostOpen:
		return nil, early(time.Second, "%s has %d requests open, which is the most; end some", caller.Name, mostOpen)
	case metered && l.Requests > 0 && !a.rate.Allow():
		return nil, early(time.Second, "%s is over the limit of %d requests a second; wait and try again", caller.Name, l.Requests)
	}
	a.open++
	return &turn{of: l, account: a}, nil
}

// hold counts bytes of a body as they arrive, so that merely promising a large one keeps nobody out.
func (t *turn) hold(bytes int) error {
	t.of.mu.Lock()
	defer t.of.mu.Unlock()
	if t.account.held+bytes > heldEach || t.of.held+bytes > heldInAll && t.account.held+bytes > smallBody {
		return early(time.Second, "too many large requests are under way; wait and try again")
	}
	t.held, t.account.held, t.of.held = t.held+bytes, t.account.held+bytes, t.of.held+bytes
	return nil
}

func (t *turn) leave() {
	t.of.mu.Lock()
	defer t.of.mu.Unlock()
	t.account.open, t.account.held, t.of.held = t.account.open-1, t.account.held-t.held, t.of.held-t.held
}

// failLogin counts a wrong token, and returns an error if its address has sent too many.
func (l *limiter) failLogin(remote string) error {
	if l.FailedLogins == 0 {
		return nil
	}
	from, _ := netip.ParseAddrPort(remote) // callers with no address count as one
	address := from.Addr().Unmap()
	source, _ := address.Prefix(min(address.BitLen(), 64)) // one host may have all of an IPv6 /64
	each := time.Minute / time.Duration(l.FailedLogins)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.addresses[source] == nil {
		l.forget()
		l.addresses[source] = rate.NewLimiter(rate.Every(each), l.FailedLogins)
	}
	if l.addresses[source].Allow() {
		return nil
	}
	return early(each, "this token is not valid, and too many such have come from your address; check CROFT_TOKEN")
}

// forget makes room for another address, by dropping any half of a full table.
func (l *limiter) forget() {
	if len(l.addresses) == mostAddresses {
		maps.DeleteFunc(l.addresses, func(netip.Prefix, *rate.Limiter) bool { return len(l.addresses) > mostAddresses/2 })
	}
}
