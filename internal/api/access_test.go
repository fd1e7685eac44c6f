package api

import (
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/schedule"
	"github.com/croft/croft/internal/core/team"
	"github.com/croft/croft/internal/rental"
	"github.com/croft/croft/internal/store"
)

// A route that departs from these has to be named here.
func TestTableFollowsThePolicy(t *testing.T) {
	for _, rt := range (routes{}).table() {
		ofJob, reads := strings.Contains(rt.pattern, "/jobs/{"), strings.HasPrefix(rt.pattern, "GET ")
		private := rt.needs == keepers || rt.needs == owners
		switch {
		case rt.summary == "" || !private && !slices.Contains([]access{anyone, viewers, users, admins}, rt.needs):
			t.Errorf("%s lacks a summary or a rule", rt.pattern)
		case (rt.needs == anyone) != (rt.pattern == "GET /v1/health"):
			t.Errorf("%s: health alone answers without a token", rt.pattern)
		case rt.needs == viewers && !reads && rt.pattern != "POST /v1/ui": // a login to the dashboard, as the same viewer
			t.Errorf("%s lets a viewer change something", rt.pattern)
		case ofJob && !private && rt.pattern != "GET /v1/jobs/{job}":
			t.Errorf("%s is open to others than the job's keepers", rt.pattern)
		case private && !strings.Contains(rt.pattern, "{job}"):
			t.Errorf("%s names no job to be the keeper of", rt.pattern)
		case (strings.Contains(rt.pattern, "/farm") && !reads || strings.HasSuffix(rt.pattern, "/shutdown") || strings.HasSuffix(rt.pattern, "/backup")) && rt.needs != admins:
			t.Errorf("%s is open to others than admins", rt.pattern)
		}
	}
}

func TestEveryRouteAdmitsJustWhomItNames(t *testing.T) {
	r := newRig(t, Limits{})
	id := r.queue(r.alice, "train")
	table := r.table()
	for i := range table {
		table[i].handle = func(w http.ResponseWriter, req *http.Request) error {
			writeJSON(w, http.StatusOK, "reached by "+callerOf(req).Name)
			return nil
		}
	}
	r.handler = r.guard(table)
	revoked := r.mint(team.Token{Caller: r.alice})
	_, err := r.Tokens.Revoke(revoked.ID)
	r.must(err)
	vouched := func(req *http.Request) *http.Request {
		return req.WithContext(Vouch(req.Context(), team.Caller{Owner: r.bob.Owner, Name: r.bob.Name, Role: team.Admin}))
	}
	for _, c := range []struct {
		name    string
		who     login
		may     []access
		refusal int
	}{
		{"", anonymous, nil, 401},
		{"", bearing("croft_guess"), nil, 401},
		{"", bearing(revoked.Secret), nil, 401},
		{"", bearing(revoked.ID), nil, 401},
		{r.alice.Name, r.as(r.alice, team.Viewer), []access{viewers}, 403},
		{r.bob.Name, r.as(r.bob, team.User), []access{viewers, users}, 403},
		{r.bob.Name, onSocket(r.bob), []access{viewers, users}, 403},
		{r.bob.Name, vouched, []access{viewers, users}, 403},
		{r.alice.Name, r.as(r.alice, team.User), []access{viewers, users, keepers, owners}, 403},
		{r.alice.Name, onSocket(r.alice), []access{viewers, users, keepers, owners}, 403},
		{r.bob.Name, r.as(r.bob, team.Admin), []access{viewers, users, keepers, admins}, 403},
		{"", serverItself(), []access{viewers, users, keepers, admins}, 403},
	} {
		for _, rt := range table {
			method, path, _ := strings.Cut(regexp.MustCompile(`\{.*?\}`).ReplaceAllString(rt.pattern, id), " ")
			for _, path := range append([]string{path}, rt.aliases...) {
				switch {
				case rt.needs == anyone:
					r.expect(200, "reached", c.who, method+" "+path, "")
				case slices.Contains(c.may, rt.needs):
					r.expect(200, "reached by "+c.name, c.who, method+" "+path, "")
				default:
					r.expect(c.refusal, "error", c.who, method+" "+path, "")
				}
			}
		}
	}
}

func TestStrangersLearnOnlyThatItIsUp(t *testing.T) {
	r := newRig(t, Limits{})
	for _, path := range []string{"/v1/health", "/health", "/healthz"} {
		if got := r.expect(200, "", anonymous, "GET "+path, ""); got != `{"status":"ok"}`+"\n" {
			t.Errorf("%s: %s", path, got)
		}
	}
	for _, target := range []string{"GET /", "GET /v1/nothing", "GET /v1/jobs/9", "POST /v1/health", "OPTIONS /v1/jobs", "GET /v1/health/../jobs", "GET //v1/jobs", "GET /v1/jobs?token=x"} {
		reply := r.send(anonymous, target, nil)
		if reply.Code != 401 || reply.Header().Get("WWW-Authenticate") == "" || reply.Header().Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("%s: %d %v", target, reply.Code, reply.Header())
		}
	}
}

func TestNamesMeanTheCallersOwnJobs(t *testing.T) {
	r := newRig(t, Limits{})
	alice, bob := onSocket(r.alice), onSocket(r.bob)
	hers, his, only := r.queue(r.alice, "train"), r.queue(r.bob, "train"), r.queue(r.alice, "evaluate")
	r.expect(200, `"id":"`+hers, alice, "GET /v1/jobs/train", "")
	r.expect(200, `"id":"`+his, bob, "GET /v1/jobs/train", "")
	r.expect(200, `"id":"`+hers, r.as(r.alice, team.Admin), "GET /v1/jobs/train", "")
	r.expect(200, `"id":"`+only, serverItself(), "GET /v1/jobs/evaluate", "")
	r.expect(404, "goes by its id, which is "+only, bob, "POST /v1/jobs/evaluate/cancel", "")
	r.expect(404, "did you mean", alice, "GET /v1/jobs/evalute", "")
	r.expect(404, "lists them", bob, "GET /v1/jobs/evalute", "")

	r.expect(400, "--after", bob, "POST /v1/jobs", r.submission("next", "evaluate"))
	r.expect(200, "", alice, "POST /v1/jobs", r.submission("next", "train"))
	r.expect(200, `"after":["`+hers+`"]`, alice, "GET /v1/jobs/next/settings", "")
	r.expect(403, "administrator", bob, "POST /v1/rebalance", `{"apply": true}`)

	for _, query := range []string{"", "&after=0"} {
		if jobs := answer[JobList](r, alice, "GET /v1/jobs?owner="+r.bob.Name+query, "").Jobs; len(jobs) != 1 || jobs[0].ID != his {
			t.Errorf("bob's jobs are %+v", jobs)
		}
	}
	r.expect(400, "no account", alice, "GET /v1/jobs?owner=--help", "")
}

func TestOthersSeeOnlyThePublicPart(t *testing.T) {
	const private = "PRIVATE"
	view := control.View{
		Summary: ledger.Summary{
			Owner: 1, Name: "train", Command: private, Status: private, Image: private, Conda: []string{private},
			Outcome: lease.Outcome{State: job.Failed, Cause: job.Exit, Message: private}, Usage: lease.Usage{Metrics: map[string]float64{private: 1}, MetricNote: private},
		},
		Unknown: []Unknown{{Message: private}}, Steps: []ledger.Step{{Name: private}}, Attachments: &job.Attachments{Key: private},
		Waits: []control.Wait{{Step: private, Reason: schedule.Reason{Kind: schedule.Resources, Message: "needs 2 GPUs"}}},
	}
	for _, kind := range []schedule.Kind{schedule.Starting, schedule.Engine, schedule.NeverFits, schedule.Dependency, schedule.Provider, schedule.Booting, "new"} {
		view.Waits = append(view.Waits, control.Wait{Reason: schedule.Reason{Kind: kind, Message: private}})
	}
	status := control.Status{Troubles: []control.Trouble{{Job: 1, Owner: 1, Text: private}}}
	r := &rig{T: t}
	for caller, keeps := range map[team.Caller]bool{
		{Owner: 1, Role: team.User}: true, {Owner: 2, Role: team.Admin}: true, {Owner: 2, Role: team.User}: false, {Owner: 1, Role: team.Viewer}: false,
	} {
		for public, seen := range map[string]string{"needs 2 GPUs": jsonText(r, jobFor(caller, view)), "job 1 is held up": jsonText(r, statusFor(caller, Server{}, status))} {
			if strings.Contains(seen, private) != keeps || !strings.Contains(seen, public) {
				t.Errorf("%+v sees %s", caller, seen)
			}
		}
	}
}

func TestOnlyAdminsSeeTheFarmsCredentials(t *testing.T) {
	r := &rig{T: t}
	f := farm.Farm{
		Fleets: []farm.Fleet{{Kubernetes: &farm.KubernetesSettings{PodTemplate: "SECRET"}, Slurm: &farm.SlurmSettings{Options: []string{"--export=K=SECRET"}}}},
		Queues: []farm.Queue{{
			CondaChannels: []string{"https://me:SECRET@host/a", "https://host/t/SECRET/b", "https://host/c?key=SECRET"},
			Environments:  []farm.Template{{Text: "SCRIPT"}},
		}},
	}
	whole := jsonText(r, f)
	user, viewer := jsonText(r, farmFor(team.Caller{Role: team.User}, f)), jsonText(r, farmFor(team.Caller{Role: team.Viewer}, f))
	if strings.Contains(user+viewer, "SECRET") || strings.Contains(viewer, "SCRIPT") || !strings.Contains(user, "SCRIPT") || !strings.Contains(viewer, "https://host/a") {
		t.Errorf("a user sees %s\nand a viewer %s", user, viewer)
	}
	if admin := jsonText(r, farmFor(team.Caller{Role: team.Admin}, f)); admin != whole {
		t.Errorf("after others have looked, an admin sees %s", admin)
	}
}

func TestNothingLogsInAsAViewer(t *testing.T) {
	r := newRig(t, Limits{})
	r.handler = r.guard([]route{gives("GET /acts", "", viewers, func(req *http.Request) (bool, error) {
		_, known := backend.OwnerOf(req.Context())
		return known, nil
	})})
	r.expect(http.StatusOK, "true", r.as(r.alice, team.User), "GET /acts", "")
	r.expect(http.StatusOK, "false", r.as(r.alice, team.Viewer), "GET /acts", "")
}

func TestASessionEndsWithItsAccount(t *testing.T) {
	r := newRig(t, Limits{})
	r.expect(http.StatusUnauthorized, "no account", func(req *http.Request) *http.Request {
		return req.WithContext(Vouch(req.Context(), team.Caller{Owner: 1<<31 - 7, Name: "gone", Role: team.User}))
	}, "GET /v1/status", "")
}

// hiring is a stand-in for a renter that has one machine.
type hiring struct{ control.Renter }

func (hiring) Spends() []rent.Spend { return nil }
func (hiring) Report() rental.Report {
	return rental.Report{Machines: []Rented{{Name: "m", Note: "cannot pull PRIVATE"}}}
}

func TestOnlyAdminsSeeWhatAProviderSaid(t *testing.T) {
	r := newRig(t, Limits{})
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "croft.db"), false)
	r.must(err)
	c, err := control.Inspect(db, map[string]backend.Backend{farm.Local: idle{}}, hiring{}, slog.New(slog.DiscardHandler))
	r.must(err)
	t.Cleanup(func() { r.must(errors.Join(c.Stop(), db.Close())) })
	r.Controller = c
	r.handler = r.guard(r.table())
	for _, target := range []string{"GET /v1/status", "GET /v1/report"} {
		r.expect(http.StatusOK, "PRIVATE", serverItself(), target, "")
		if said := r.expect(http.StatusOK, `"name":"m"`, onSocket(r.bob), target, ""); strings.Contains(said, "PRIVATE") {
			t.Errorf("%s: %s", target, said)
		}
	}
	if said := publicReason(schedule.Reason{Kind: schedule.Stock, Message: "there is no image PRIVATE"}); strings.Contains(said, "PRIVATE") {
		t.Error(said)
	}
}
