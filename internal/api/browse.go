package api

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/store"
)

// longestQueryValue is longer than any job's name.
const longestQueryValue = 1024

// Found is a page of a search for jobs, newest first.
type Found struct {
	JobList
	// Owners is everyone who has a job, whatever was searched for.
	Owners []string `json:"owners"`
}

// Timeline is when some of a job's tasks ran.
type Timeline struct {
	Bands []control.Band `json:"bands"`
}

func (r routes) browseRoutes() []route {
	return []route{
		gives("GET /v1/search", "Find jobs by state, owner and part of a name, newest first", viewers, r.search).query("state", "owner", "name", "before", "limit"),
		gives("GET /v1/jobs/{job}/timeline", "Say when a range of a job's tasks ran, in a few bands", keepers, r.timeline).query("from", "to"),
	}
}

// queryReader reads a query's values, and keeps the first refusal.
type queryReader struct {
	url.Values
	err error
}

// readKey parses a key's value into a target, if it has one.
func readKey[T any](q *queryReader, key string, parse func(string) (T, error), into *T) {
	text := q.Get(key)
	if len(text) > longestQueryValue {
		q.err = cmp.Or(q.err, refuse.Errorf("%s is longer than %d bytes", key, longestQueryValue))
	} else if text != "" {
		var err error
		if *into, err = parse(text); err != nil {
			q.err = cmp.Or(q.err, refuse.Errorf("%s: %w", key, err))
		}
	}
}

func verbatim(text string) (string, error) { return text, nil }

func wholeBetween[T ~int | ~int64](least, most T) func(string) (T, error) {
	return func(text string) (T, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || T(n) < least || T(n) > most {
			return 0, refuse.Errorf("%.64q is not a whole number from %d to %d", text, least, most)
		}
		return T(n), nil
	}
}

func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if !slices.Contains(choices, T(text)) {
			return "", refuse.Errorf("%.64q is not one of %v", text, choices)
		}
		return T(text), nil
	}
}

func (r routes) search(req *http.Request) (Found, error) {
	var wanted store.Wanted
	q, limit := &queryReader{Values: req.URL.Query()}, defaultPage
	readKey(q, "state", oneOf(job.States...), &wanted.State)
	readKey(q, "name", verbatim, &wanted.Text)
	readKey(q, "before", wholeBetween[job.ID](1, 1<<53), &wanted.Before)
	readKey(q, "limit", wholeBetween(1, LargestPage), &limit)
	if q.err != nil {
		return Found{}, q.err
	}
	owners, err := r.Owners()
	if err != nil {
		return Found{}, err
	}
	found := Found{JobList{Jobs: []Job{}}, []string{}}
	for _, owner := range owners {
		found.Owners = append(found.Owners, account.Name(owner))
	}
	if name := q.Get("owner"); name != "" {
		at := slices.Index(found.Owners, name)
		if at < 0 {
			return found, nil
		}
		wanted.Owner = &owners[at]
	}
	views, more, err := r.Search(req.Context(), wanted, limit)
	for _, view := range views {
		found.Jobs = append(found.Jobs, jobFor(callerOf(req), view))
	}
	found.More = more
	return found, err
}

func (r routes) timeline(req *http.Request) (Timeline, error) {
	const beyond = 1 << 30
	q, tasks := &queryReader{Values: req.URL.Query()}, ledger.Span{To: beyond}
	readKey(q, "from", wholeBetween(0, beyond), &tasks.From)
	readKey(q, "to", wholeBetween(0, beyond), &tasks.To)
	if q.err != nil {
		return Timeline{}, q.err
	}
	bands, err := r.Timeline(jobIn(req), tasks)
	return Timeline{bands}, err
}
