package api

import (
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"
)

// noRoute counts the requests that were refused before they were routed.
const noRoute = "none"

// latencyBounds are in seconds.
var latencyBounds = [...]float64{0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10}

// traffic counts requests by their route's pattern, so that callers cannot add series.
type traffic struct {
	mu      sync.Mutex
	byRoute map[string]*tally
}

type tally struct {
	statuses map[int]int
	// within counts the timed requests that took at most each bound.
	within  [len(latencyBounds)]int
	timed   int
	seconds float64
}

func (t *traffic) of(route string) *tally {
	if t.byRoute == nil {
		t.byRoute = map[string]*tally{}
	}
	if t.byRoute[route] == nil {
		t.byRoute[route] = &tally{statuses: map[int]int{}}
	}
	return t.byRoute[route]
}

func (t *traffic) count(route string, status int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.of(route).statuses[status]++
}

func (t *traffic) took(route string, d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	tally := t.of(route)
	tally.timed, tally.seconds = tally.timed+1, tally.seconds+d.Seconds()
	for i, bound := range latencyBounds {
		if d.Seconds() <= bound {
			tally.within[i]++
		}
	}
}

func (t *traffic) expose(e *exposition) {
	t.mu.Lock()
	defer t.mu.Unlock()
	requests := e.family("croft_http_requests_total", "counter", "Requests that have been answered.")
	latency := e.family("croft_http_request_duration_seconds", "histogram", "Time to answer, on routes that are not streams.")
	for _, route := range slices.Sorted(maps.Keys(t.byRoute)) {
		tally := t.byRoute[route]
		for _, status := range slices.Sorted(maps.Keys(tally.statuses)) {
			requests.add(float64(tally.statuses[status]), "route", route, "code", strconv.Itoa(status))
		}
		if tally.timed == 0 {
			continue
		}
		for i, bound := range latencyBounds {
			latency.part("_bucket", float64(tally.within[i]), "route", route, "le", decimal(bound))
		}
		latency.part("_bucket", float64(tally.timed), "route", route, "le", "+Inf")
		latency.part("_sum", tally.seconds, "route", route)
		latency.part("_count", float64(tally.timed), "route", route)
	}
}
