package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
)

func TestDashboardRoutes(t *testing.T) {
	u := newUser(t, "")
	address, token := decode[dashboardLink](u, "ui").Address, strings.TrimSpace(u.ok("token", "create"))
	get := func(path string, status int) []byte {
		u.Helper()
		req, err := http.NewRequest(http.MethodGet, address+"/v1/"+path, nil)
		u.must(err)
		req.Header.Set("Authorization", "Bearer "+token)
		reply, err := http.DefaultClient.Do(req)
		u.must(err)
		body, err := io.ReadAll(reply.Body)
		u.must(err)
		u.must(reply.Body.Close())
		equal(u, path+" gave "+string(body[:min(200, len(body))]), reply.StatusCode, status)
		return body
	}

	u.croft("run", "--each", "i=0..59", "--", "sh", "-c", "test $i != 12")
	var timeline api.Timeline
	u.must(json.Unmarshal(get("jobs/1/timeline", http.StatusOK), &timeline))
	equal(u, "bands", len(timeline.Bands), 12)
	equal(u, "tasks 10 to 14", timeline.Bands[2].Tasks, job.Counts{Total: 5, Succeeded: 4, Failed: 1})
	band := timeline.Bands[2].Runs[0]
	u.must(json.Unmarshal(get("jobs/1/timeline?from=12&to=13", http.StatusOK), &timeline))
	run := timeline.Bands[0].Runs[0]
	equal(u, "task 12", run.State, job.Failed)
	equal(u, "it lies outside its band", run.Started.Before(band.Started) || run.Ended.After(band.Ended), false)

	u.ok("run", "--", "true")
	var found api.Found
	u.must(json.Unmarshal(get("search?limit=1", http.StatusOK), &found))
	equal(u, "the first page is the newest, with more", found.Jobs[0].ID == "2" && found.More, true)
	u.must(json.Unmarshal(get("search?limit=1&before=2", http.StatusOK), &found))
	equal(u, "the second page is the last", found.Jobs[0].ID == "1" && !found.More, true)

	var offers api.Offers
	u.must(json.Unmarshal(get("offers?gpu=H100:8&spot=true", http.StatusOK), &offers))
	equal(u, "the cheapest offer", *offers.Offers[0].Hourly, *decode[[]api.Offer](u, "offers", "--gpu", "H100:8", "--spot")[0].Hourly)

	for path, words := range map[string]string{
		"search?state=done": "is not one of", "search?before=-1": "whole number", "search?name=" + strings.Repeat("a", 2000): "longer than",
		"jobs/1/timeline?from=60": "from 0 to 59", "offers?memory=lots": "memory:", "offers?spot=maybe": "spot:",
		"cost?tokens=5": "needs a model", "cost?model=Qwen3-8B&tokens=1e99": "tokens:", "cost?model=Qwen3-8B&tokens=5&seq_len=0": "seq_len:",
		"cost?model=someone/Qwen3-8B&tokens=5": "did you mean", "cost?model=Qwen3-8B&tokens=5&gpu=0.5": "whole cards",
	} {
		u.has(string(get(path, http.StatusBadRequest)), words)
	}
}
