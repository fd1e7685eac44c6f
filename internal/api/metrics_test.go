package api

import (
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/team"
	"github.com/croft/croft/internal/core/unit"
)

// checkSamples reads text with Prometheus's own parser.
func checkSamples(t *testing.T, text string, want map[string]float64) {
	t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	got := map[string]float64{}
	for _, family := range families {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		if err != nil {
			t.Fatal(err)
		}
		for _, sample := range samples {
			if _, twice := got[sample.Metric.String()]; twice {
				t.Errorf("%s is there twice", sample.Metric)
			}
			got[sample.Metric.String()] = float64(sample.Value)
		}
	}
	for name, value := range want {
		if have, ok := got[name]; !ok || have != value {
			t.Errorf("%s should be %v in:\n%s", name, value, text)
		}
	}
}

func TestMetricsCountJobsAndRequests(t *testing.T) {
	r := newRig(t, Limits{})
	for range 3 {
		r.queue(r.alice, "train")
	}
	r.expect(200, "", onSocket(r.alice), "POST /v1/jobs/1/cancel", "")
	r.expect(403, "", onSocket(r.bob), "POST /v1/jobs/2/cancel", "")
	r.expect(401, "", anonymous, "GET /metrics", "")
	checkSamples(t, r.expect(200, "", r.as(r.bob, team.Viewer), "GET /metrics", ""), map[string]float64{
		`croft_jobs{queue="default", state="queued"}`:                                  2,
		`croft_tasks{queue="default", state="running"}`:                                0,
		`croft_ended_jobs{state="cancelled"}`:                                          1,
		`croft_worker_up{fleet="local", worker="w"}`:                                   0,
		`croft_http_requests_total{code="401", route="none"}`:                          1,
		`croft_http_requests_total{code="403", route="POST /v1/jobs/{job}/cancel"}`:    1,
		`croft_http_request_duration_seconds_bucket{le="+Inf", route="POST /v1/jobs"}`: 3,
	})
}

func TestMetricsOfCardsAndMoney(t *testing.T) {
	dollars := func(text string) unit.USD {
		var usd unit.USD
		if err := usd.UnmarshalJSON([]byte(text)); err != nil {
			t.Fatal(err)
		}
		return usd
	}
	card := Card{Card: gpu.Card{Model: "a \"b\"\\\n"}, State: CardHeld, Utilization: new(50)}
	status := Status{
		Fleets: []Fleet{{Name: "f", Workers: []Worker{{Name: "w", GPUs: []Card{card}}}}},
		Queues: []Queue{{Name: "q", Spending: &Spending{Spent: dollars("1.5"), Budget: &farm.Budget{USD: dollars("20"), Per: farm.Total}}}},
		Rented: []Rented{{Fleet: "f", Hourly: dollars("0.25")}, {Fleet: "f", Hourly: dollars("2")}},
	}
	var e exposition
	var text strings.Builder
	exposeQueues(&e, status.Queues)
	exposeFleets(&e, status)
	exposeCards(&e, status.Fleets)
	exposePeople(&e, []Person{{User: "ada", GPUs: 1.5, Recent: 12}})
	e.write(&text)
	checkSamples(t, text.String(), map[string]float64{
		`croft_gpu_utilization_ratio{fleet="f", gpu="0", model="a \"b\"\\\n", worker="w"}`: 0.5,
		`croft_user_gpus{user="ada"}`:                    1.5,
		`croft_user_recent_gpu_hours{user="ada"}`:        12,
		`croft_gpus{fleet="f", state="held"}`:            1,
		`croft_gpus{fleet="f", state="free"}`:            0,
		`croft_queue_spent_usd{queue="q"}`:               1.5,
		`croft_queue_budget_usd{per="total", queue="q"}`: 20,
		`croft_rented_usd_per_hour{fleet="f"}`:           2.25,
	})
}
