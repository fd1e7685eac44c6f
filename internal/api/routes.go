// Package api is croft's HTTP interface: its JSON, its routes and their client.
// The JSON is also what the commands print, so fields are added and never renamed.
package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/team"
	"github.com/croft/croft/internal/store"
)

const (
	defaultPage = 100
	// LargestPage is the most jobs or tasks in one reply.
	LargestPage = 1000
)

func (r routes) jobRoutes() []route {
	return []route{
		takes("POST /v1/jobs", "Submit a job", users, r.submit).query("can_travel", "preview").upTo(largestBody).storing(),
		gives("GET /v1/jobs", "List recent jobs, or with `after` a page of all", viewers, r.list).query("state", "owner", "limit", "after"),
		gives("GET /v1/jobs/{job}", "Describe a job, as far as the caller may see it", viewers, r.job),
		gives("DELETE /v1/jobs/{job}", "Delete a finished job", keepers, r.remove),
		gives("GET /v1/jobs/{job}/settings", "Give a job's folder, variables' names and steps", keepers, r.settings),
		gives("GET /v1/jobs/{job}/spec", "Give a job as submitted, less inherited and forwarded values", keepers, r.spec),
		gives("GET /v1/jobs/{job}/tasks", "List a job's tasks and their attempts", keepers, r.tasks).query("state", "from", "limit"),
		gives("GET /v1/jobs/{job}/statistics", "Summarise a job's metrics", keepers, r.statistics).query("from", "limit", "confidence"),
		gives("GET /v1/jobs/{job}/suggestions", "Give smaller requests that would have served a job", keepers, r.suggestions),
		gives("GET /v1/jobs/{job}/record", "Set what a job took beside its forecasts", keepers, r.record),
		takes("POST /v1/jobs/{job}/cancel", "Cancel a job or some of its tasks", keepers, r.cancel).upTo(definitionBody),
		takes("POST /v1/jobs/{job}/retry", "Queue a job's unsuccessful tasks again", keepers, r.retry),
		writes("POST /v1/jobs/{job}/stream", "Stream a job's output and progress", keepers, bytesMedia, r.stream).reading(jsonOf[Stream]()).upTo(definitionBody),
		takes("POST /v1/plan", "Compare the ways to run a job", users, r.plan).query("brief").upTo(largestBody),
	}
}

func (r routes) farmRoutes() []route {
	return []route{
		gives("GET /v1/status", "Describe the fleets, cards and queues", viewers, r.status).query("thorough"),
		gives("GET /v1/farm", "Give the farm in force", viewers, r.farm),
		takes("PUT /v1/farm", "Replace the farm", admins, r.apply).upTo(largestBody),
		takes("POST /v1/farm/drain", "Drain a worker or a fleet, or undo that", admins, r.drain),
		takes("POST /v1/farm/draining", "Say what is left on drained places", admins, r.draining),
		takes("POST /v1/rebalance", "Plan moves, or as an admin make them", users, r.rebalance),
	}
}

func (r routes) serverRoutes() []route {
	return []route{
		gives("GET /v1/health", "Say that the server answers", anyone, health).also("/health", "/healthz"),
		writes("GET /v1/openapi.json", "Give this document", viewers, jsonMedia, r.openAPI).also("/openapi.json"),
		writes("GET /v1/metrics", "Give metrics for Prometheus", viewers, metricsMedia, r.metrics).also("/metrics"),
		gives("GET /v1/whoami", "Say who the server takes the caller for", viewers, r.whoami),
		gives("POST /v1/shutdown", "Stop the server, and leave tasks running", admins, r.stop),
	}
}

// page is the query of a listing.
type page struct {
	states      []job.State
	from, limit int
}

func pageOf(req *http.Request, fromKey string) (p page, err error) {
	query := req.URL.Query()
	number := func(key string, fallback int) int {
		n, parseErr := strconv.Atoi(cmp.Or(query.Get(key), strconv.Itoa(fallback)))
		if parseErr != nil || n < 0 {
			err = refuse.Errorf("%s must be a whole number, not %q", key, query.Get(key))
		}
		return n
	}
	p.from, p.limit = number(fromKey, 0), min(number("limit", defaultPage), LargestPage)
	for _, state := range query["state"] {
		if !slices.Contains(job.States, job.State(state)) {
			return p, refuse.Errorf("there is no state %q; choose from %v", state, job.States)
		}
	}
	for _, state := range job.States {
		if len(query["state"]) == 0 || slices.Contains(query["state"], string(state)) {
			p.states = append(p.states, state)
		}
	}
	return p, err
}

func (r routes) submit(req *http.Request, submit Submit) (Job, error) {
	// These two are in the query, which a server that does not know them ignores.
	query, caller := req.URL.Query(), callerOf(req)
	sub := control.Submission{Owner: caller.Owner, Role: caller.Role, Token: submit.Token, Spec: submit.Spec, DryRun: submit.DryRun, CanTravel: query.Has("can_travel")}
	if sub.DryRun && query.Has("preview") {
		summary, destinations, err := r.Preview(req.Context(), sub)
		j := jobOf(control.View{Summary: summary})
		j.Destinations = destinations
		return j, err
	}
	if sub.Spec.Remote && !sub.DryRun {
		if err := r.settle(req.Context(), caller.Owner, &sub.Spec); err != nil {
			return Job{}, err
		}
	}
	summary, err := r.Submit(req.Context(), sub)
	return jobOf(control.View{Summary: summary}), err
}

// list gives the recent jobs, or with "after" a page of all jobs.
func (r routes) list(req *http.Request) (JobList, error) {
	p, err := pageOf(req, "after")
	if err != nil {
		return JobList{}, err
	}
	filter := store.Filter{States: p.states}
	if name := req.URL.Query().Get("owner"); name != "" {
		owner, err := account.OwnerOf(req.Context(), name)
		if err != nil {
			return JobList{}, err
		}
		filter.Owner = &owner
	}
	var views []control.View
	list := JobList{Jobs: []Job{}}
	if req.URL.Query().Has("after") {
		views, list.More, err = r.Page(req.Context(), filter, job.ID(p.from), p.limit)
	} else {
		views, list.More, err = r.Recent(req.Context(), filter, p.limit)
	}
	for _, view := range views {
		list.Jobs = append(list.Jobs, jobFor(callerOf(req), view))
	}
	return list, err
}

func (r routes) job(req *http.Request) (Job, error) {
	view, err := r.View(req.Context(), jobIn(req))
	return jobFor(callerOf(req), view), err
}

func (r routes) remove(req *http.Request) (Job, error) {
	removed, err := r.job(req)
	if err != nil {
		return removed, err
	}
	return removed, r.Remove(req.Context(), jobIn(req))
}

func (r routes) settings(req *http.Request) (Settings, error) {
	spec, err := r.Spec(jobIn(req))
	if err != nil {
		return Settings{}, err
	}
	return SettingsOf(spec), nil
}

func (r routes) tasks(req *http.Request) (TaskList, error) {
	p, err := pageOf(req, "from")
	if err != nil {
		return TaskList{}, err
	}
	tasks, more, err := r.Tasks(jobIn(req), p.states, p.from, p.limit)
	var reports map[int]control.Report
	if slices.ContainsFunc(tasks, func(t control.Task) bool { return t.State == job.Running }) {
		reports, err = r.Reports(req.Context(), jobIn(req))
	}
	list := TaskList{Tasks: []Task{}, More: more}
	for _, task := range tasks {
		list.Tasks = append(list.Tasks, taskOf(task, reports[task.Number]))
	}
	return list, err
}

func (r routes) cancel(req *http.Request, cancel Cancel) (Job, error) {
	if err := r.Cancel(req.Context(), jobIn(req), cancel.Tasks, cancel.Kill); err != nil {
		return Job{}, err
	}
	return r.job(req)
}

func (r routes) retry(req *http.Request, change job.Change) (reply Retried, err error) {
	if reply.Retried, err = r.Retry(req.Context(), jobIn(req), change); err != nil {
		return reply, err
	}
	// It is done, so a shutdown must not now make it look as if it were not.
	reply.Job, err = r.job(req.WithContext(context.WithoutCancel(req.Context())))
	return reply, err
}

func (r routes) status(req *http.Request) (Status, error) {
	caller, thorough := callerOf(req), req.URL.Query().Has("thorough")
	if err := require(caller, team.User); thorough && err != nil { // it logs in to machines
		return Status{}, err
	}
	farmStatus, err := r.Status(req.Context(), thorough)
	status := statusFor(caller, r.Self, farmStatus)
	if thorough && caller.Role.AtLeast(team.Admin) {
		if err := r.CheckStore(); err != nil {
			status.StoreError = err.Error()
		}
	}
	return status, err
}

func (r routes) farm(req *http.Request) (farm.Farm, error) {
	f, err := r.Farm(req.Context())
	return farmFor(callerOf(req), f), err
}

func (r routes) apply(req *http.Request, next farm.Farm) (Applied, error) {
	changes, err := r.Apply(req.Context(), next)
	if err != nil {
		return Applied{}, fmt.Errorf("the farm was not changed: %w", err)
	}
	return Applied{Changes: append([]string{}, changes...)}, nil
}

// Health tells nothing but that the server answers.
type Health struct {
	Status string `json:"status"`
}

func health(*http.Request) (Health, error) { return Health{"ok"}, nil }

func (r routes) stop(*http.Request) (Server, error) {
	r.Shutdown()
	r.Self.LeftRunning = r.Rented().Machines
	return r.Self, nil
}
