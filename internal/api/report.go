package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/report"
)

// Person is someone's use of the farm, and their caps.
type Person = control.Person

// Accounts is what was used and spent, and what is rented now.
type Accounts struct {
	report.Report
	Rented []Rented `json:"rented"`
}

func (r routes) reportRoutes() []route {
	return []route{
		gives("GET /v1/report", "Add up GPU hours, idle share and dollars", viewers, r.accounts).query("since", "until", "by", "limit", "user", "queue", "fleet"),
	}
}

func (r routes) accounts(req *http.Request) (Accounts, error) {
	q, err := reportQuery(req.URL.Query(), time.Now())
	if err != nil {
		return Accounts{}, err
	}
	made, err := r.Account(req.Context(), q)
	return Accounts{made, rentedFor(callerOf(req), r.Rented().Machines)}, err
}

func reportQuery(values url.Values, now time.Time) (q report.Query, err error) {
	q.User, q.Queue, q.Fleet = values.Get("user"), values.Get("queue"), values.Get("fleet")
	if text := values.Get("since"); text != "" {
		if q.Since, err = report.ParseTime(text, now); err != nil {
			return q, refuse.Errorf("since: %w", err)
		}
	}
	if text := values.Get("until"); text != "" {
		if q.Until, err = report.ParseTime(text, now); err != nil {
			return q, refuse.Errorf("until: %w", err)
		}
	}
	if text := values.Get("limit"); text != "" {
		if q.Limit, err = strconv.Atoi(text); err != nil {
			return q, refuse.Errorf("limit %.64q is not a number of rows", text)
		}
	}
	if text := values.Get("by"); text != "" {
		q.By, err = report.ParseKeys(text)
	}
	return q, err
}

// Accounts adds up use and spending.
func (c *Client) Accounts(ctx context.Context, q report.Query) (Accounts, error) {
	var by []string
	for _, key := range q.By {
		by = append(by, string(key))
	}
	values := url.Values{"by": {strings.Join(by, ",")}, "limit": {strconv.Itoa(q.Limit)}, "user": {q.User}, "queue": {q.Queue}, "fleet": {q.Fleet}}
	if !q.Since.IsZero() {
		values.Set("since", q.Since.Format(time.RFC3339Nano))
	}
	if !q.Until.IsZero() {
		values.Set("until", q.Until.Format(time.RFC3339Nano))
	}
	return get[Accounts](ctx, c, "report?"+values.Encode())
}
