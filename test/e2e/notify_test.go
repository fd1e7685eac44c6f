package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/provider/providertest"
	"github.com/croft/croft/internal/store"
)

const hookSecret = "T0-B0-s3cret"

// webhook keeps what it is sent, and answers with its status.
type webhook struct {
	*user
	url    string
	status atomic.Int32

	mu  sync.Mutex
	got []api.Notification
	// onCall, if set, is given each caller's address while its connection is open.
	onCall func(from string)
}

func (u *user) webhook() *webhook {
	h := &webhook{user: u}
	h.status.Store(http.StatusNoContent)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var n api.Notification
		if err := json.NewDecoder(req.Body).Decode(&n); err != nil || req.URL.Path != "/"+hookSecret {
			u.Errorf("%s was sent what is no notification: %v", req.URL, err)
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.got = append(h.got, n); h.onCall != nil {
			h.onCall(req.RemoteAddr)
		}
		w.WriteHeader(int(h.status.Load()))
	}))
	u.Cleanup(server.Close)
	h.url = server.URL + "/" + hookSecret
	return h
}

// receives waits for so many calls in all, and returns them.
func (h *webhook) receives(calls int) (got []api.Notification) {
	h.Helper()
	h.eventually(fmt.Sprint("the webhook has had ", calls), func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		got = slices.Clone(h.got)
		return len(got) >= calls
	})
	return got
}

// delivery waits for a job's latest delivery to be in a state.
func (u *user) delivery(name string, state store.DeliveryState) (d api.Delivery) {
	u.Helper()
	u.eventually("its delivery is "+string(state), func() bool {
		if all := u.show(name).Deliveries; len(all) > 0 {
			d = all[len(all)-1]
		}
		return d.State == state && d.Attempts > 0
	})
	return d
}

func TestNotifyReportsEachEnd(t *testing.T) {
	u := newUser(t, "", "TOKEN=forwarded-value")
	h := u.webhook()
	u.write("croft.yaml", fmt.Sprintf("defaults: {notify: %q}\nprofiles: {again: {notify: %[1]q}}", h.url))
	u.ok("run", "--notify", "", "--", "true")
	u.exits(3, "", "run", "--name", "@here", "--env", "TOKEN", "--env", "SET=given-value", "--retries", "1", "--", "sh", "-c", "test -e mended || exit 3")
	u.delivery("2", store.Delivered)
	u.write("mended", "")
	u.ok("retry", "2")
	got := h.receives(2)
	equal(u, "the event", got[0].Event, ledger.Ended)
	equal(u, "the ends", fmt.Sprintf("%s %s %d %s", got[0].Job.ID, got[0].Job.State, *got[0].Job.ExitCode, got[1].Job.State), "2 failed 3 succeeded")
	equal(u, "Discord's line", got[0].Content, got[0].Text)
	u.has(got[0].Text, "job 2 `＠here` failed after ", "`exit: it exited with status 3`")
	equal(u, "the second's id", got[1].DeliveryID, u.delivery("2", store.Delivered).ID)
	u.has(u.ok("show", "2"), "/********; job.ended delivered")

	u.write("job.yaml", fmt.Sprintf("run: 'true'\nafter: first\nnotify: %q", h.url))
	u.hold("first", "--config", "")
	u.ok("submit", "--config", "", "job.yaml")
	u.ok("cancel", "4")
	got = h.receives(3)
	u.has(got[2].Text, "job 4 `job` was cancelled")
	equal(u, "calls", len(got), 3)

	sent, _ := json.Marshal(got)
	seen := []string{string(sent), u.read(u.home + "/server.log"), u.ok("ls", "-a", "--json"), u.ok("show", "2", "--json"), u.ok("show", "2")}
	for _, args := range [][]string{
		{"config", "show", "--profile", "again"}, {"config", "show", "--profile", "again", "--json"}, {"run", "--dry-run", "--json", "job.yaml"},
		{"plan", "--json", "job.yaml"}, {"check", "job.yaml"}, {"run", "--notify", "ftp" + h.url[4:], "job.yaml"},
	} {
		r := u.croft(args...)
		seen = append(seen, r.out+r.err)
	}
	for _, text := range seen {
		if strings.Contains(text, hookSecret) || strings.Contains(text, "-value") {
			t.Errorf("something private is in:\n%s", text)
		}
	}
	u.exits(2, "not an http:// or https:// URL", "run", "--notify", "file:///etc/passwd", "--", "true")
	u.exits(2, "is refused", "run", "--dry-run", "--notify", strings.Replace(h.url, "127.0.0.1", "0.0.0.0", 1), "--", "true")
}

func TestNotifySurvivesCrashesAndSaysWhenItFails(t *testing.T) {
	u := newUser(t, "")
	h := u.webhook()
	h.status.Store(http.StatusServiceUnavailable)
	task := u.hold("first", "--notify", h.url)
	u.killServer()
	u.open("first")
	u.eventually("it ends with the server down", func() bool { return !task.Alive() })
	u.delivery("first", store.Pending)
	u.has(u.ok("show", "first"), "job.ended is tried again at", "503")
	u.killServer()
	h.status.Store(http.StatusOK)
	d := u.delivery("first", store.Delivered)
	for _, n := range h.receives(2) {
		equal(u, "an attempt's id", n.DeliveryID, d.ID)
	}

	h.status.Store(http.StatusGone)
	u.ok("run", "--notify", h.url, "--", "true")
	u.delivery("2", store.Undelivered)
	u.has(u.ok("show", "2"), "job.ended failed after 1 attempt: it answered 410 Gone")
	if log := u.read(u.home + "/server.log"); !strings.Contains(log, "gave up on a webhook") || strings.Contains(log, hookSecret) {
		t.Errorf("the server's log is:\n%s", log)
	}
}

func TestNotifyReportsABudgetStop(t *testing.T) {
	vendor := providertest.Start(t, farm.Lambda)
	u := bareUser(t, vendor.Environ...)
	h := u.webhook()
	apply := func(usd string) {
		u.write("farm.yaml", fmt.Sprintf("fleets: {far: {backend: lambda, endpoint: %q, idle: 1s, allow_unattended: true}}\nqueues: {default: {fleets: [far], budget: {usd: %s, per: total}}}", vendor.Endpoint, usd))
		u.ok("farm", "apply")
	}
	events := func(got []api.Notification) string {
		slices.SortFunc(got, func(a, b api.Notification) int { return strings.Compare(string(a.Event), string(b.Event)) })
		u.has(got[0].Text, "was stopped by a budget")
		return fmt.Sprintf("%s %s %s", got[0].Event, got[1].Event, *got[1].Job.Cause)
	}
	apply("50")
	id := u.submit("exec sleep 600", "--gpu", "1", "--budget", "0.01", "--notify", h.url, "-y")
	equal(u, "a job that never starts", events(h.receives(2)), "job.budget_stop job.ended budget")

	u.ok("retry", id, "--budget", "20")
	u.reaches(id, job.Running)
	apply("0.01")
	equal(u, "a job that is stopped", events(h.receives(4)[2:]), "job.budget_stop job.ended budget")
	u.eventually("nothing is billed", func() bool { return len(vendor.Machines()) == 0 })
}
