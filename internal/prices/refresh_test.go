package prices

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/refuse"
)

const skyLambda = "GET /catalogs/v8/lambda/vms.csv"

func skyFile(rows int) string {
	text := "InstanceType,AcceleratorName,AcceleratorCount,Price,Region\n"
	for i := range rows {
		text += fmt.Sprintf("gpu_1x_a10,A10,1.0,1.25,us-east-%d\n", i)
	}
	return text
}

func zipped(t *testing.T, name string) string {
	t.Helper()
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	member, err := archive.Create(name)
	if err == nil {
		_, err = fmt.Fprint(member, "instance_name,location,price,gpu_count,gpu_name,gpu_memory,spot\ngpu_8x_h100_sxm5,us-east-1,30,8,H100,80.0,False\n")
	}
	if err = errors.Join(err, archive.Close()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

type routes map[string]http.HandlerFunc

func body(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
}

// refresh runs r for one provider, with every feed at a local server.
func refresh(t *testing.T, home, provider string, r Refresh, served routes) Outcome {
	t.Helper()
	mux := http.NewServeMux()
	for pattern, handler := range served {
		mux.Handle(pattern, handler)
	}
	server := httptest.NewServer(mux)
	defer server.Close()
	r.Feeds, r.Providers = Feeds(), []string{provider}
	for i := range r.Feeds {
		r.Feeds[i].Addresses = []string{server.URL + "/no-mirror", server.URL}
	}
	if r.Timeout == 0 {
		r.Timeout = time.Minute
	}
	return r.Run(t.Context(), home, today)[0]
}

func TestRefreshTakesTheBestFeed(t *testing.T) {
	hunt := func(version string) routes {
		return routes{
			"GET /v3/lambdalabs/version": body(version + "\n"), "GET /v3/lambdalabs/" + version + "/catalog.zip": body(zipped(t, "lambdalabs.csv")),
			skyLambda: body(skyFile(3)),
		}
	}
	stalledAlone := hunt("20260901-4")
	delete(stalledAlone, skyLambda)
	for _, c := range []struct {
		provider string
		served   routes
		want     string
	}{
		{"lambda", hunt("20261130-12"), "1 gpuhunt 2026-11-30"},
		{"lambda", hunt("20260901-4"), "3 skypilot 2026-12-01"},
		{"lambda", stalledAlone, "1 gpuhunt 2026-09-01"},
		{"vast", routes{"POST /api/v0/bundles/": body(`{"offers":[{"gpu_name":"L40S","num_gpus":2,"dph_total":1.5}]}`)}, "1 vast 2026-12-01"},
	} {
		home := t.TempDir()
		outcome := refresh(t, home, c.provider, Refresh{}, c.served)
		offers := load(t, home, c.provider)
		if got := fmt.Sprint(len(offers), " ", offers[0].Source, " ", offers[0].AsOf.Format(time.DateOnly)); got != c.want || outcome.Offers != len(offers) {
			t.Errorf("got %s from %+v, want %s", got, outcome, c.want)
		}
		if len(load(t, home, "aws")) == 0 {
			t.Error("another provider lost its built-in rows")
		}
	}
}

func TestFailedRefreshKeepsTheOldTable(t *testing.T) {
	home := t.TempDir()
	refresh(t, home, "lambda", Refresh{}, routes{skyLambda: body(skyFile(10))})
	hunt := func(archive string) routes {
		return routes{"/v3/lambdalabs/version": body("20261201-1"), "/v3/lambdalabs/20261201-1/catalog.zip": body(archive)}
	}
	for want, served := range map[string]routes{
		"404": {},
		"503": {skyLambda: func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }},
		"the download was cut off": {skyLambda: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", strconv.Itoa(len(skyFile(10))))
			fmt.Fprint(w, skyFile(9))
		}},
		"older than those held": {skyLambda: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Last-Modified", today.AddDate(0, -1, 0).Format(http.TimeFormat))
			fmt.Fprint(w, skyFile(10))
		}},
		"middle of a line":      {skyLambda: body(strings.TrimSuffix(skyFile(10), "9\n"))},
		"where the last had 10": {skyLambda: body(skyFile(2))},
		"no GPU machine":        {skyLambda: body(skyFile(0))},
		"expected header":       {skyLambda: body("<html>Sign in</html>\n")},
		"not a version":         {"/v3/lambdalabs/version": body("../x")},
		"cut off or damaged":    hunt(zipped(t, "lambdalabs.csv")[:100]),
		"no readable":           hunt(zipped(t, "aws.csv")),
	} {
		outcome := refresh(t, home, "lambda", Refresh{}, served)
		if outcome.Offers != 0 || !strings.Contains(errors.Join(outcome.Problems...).Error(), want) || len(load(t, home, "lambda")) != 10 {
			t.Errorf("got %+v, want %q", outcome, want)
		}
	}
	silent := routes{skyLambda: func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }}
	if outcome := refresh(t, home, "lambda", Refresh{Timeout: 20 * time.Millisecond}, silent); !strings.Contains(fmt.Sprint(outcome.Problems), "too long") {
		t.Errorf("a silent server gives %+v", outcome)
	}
	if outcome := refresh(t, home, "lambda", Refresh{Force: true}, routes{skyLambda: body(skyFile(2))}); outcome.Offers != 2 {
		t.Errorf("a forced refresh gives %+v", outcome)
	}
	if left, err := os.ReadDir(folder(home, price.Feed)); err != nil || len(left) != 1 {
		t.Errorf("the folder holds %v, %v", left, err)
	}
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestDamagedTableIsReplacedButNewerOneIsNot(t *testing.T) {
	for text, advice := range map[string]string{"croft-prices\t1\n": "offers refresh", "croft-prices\t2\nend\n": "upgrade croft"} {
		home := t.TempDir()
		write(t, tablePath(home, price.Feed, "lambda"), text)
		if _, err := Load(home); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("%q gives %v", text, err)
		}
		outcome := refresh(t, home, "lambda", Refresh{Force: true}, routes{skyLambda: body(skyFile(1))})
		if (outcome.Offers > 0) != (advice == "offers refresh") {
			t.Errorf("refreshing %q gives %+v", text, outcome)
		}
	}
}

func TestLists(t *testing.T) {
	home, file := t.TempDir(), filepath.Join(t.TempDir(), "Our Lab.csv")
	name := ListName(file)
	if _, replaced, err := AddList(home, write(t, file, "gpu,price\nRTX 4090,0\n"), name, today); err != nil || replaced {
		t.Fatal(replaced, err)
	}
	if _, _, err := AddList(home, write(t, file, "gpu,price\nT4,1\nT4,cheap\n"), name, today); !refuse.Is(err) {
		t.Errorf("a bad list gives %v", err)
	}
	if _, _, err := AddList(home, file, "../up", today); !refuse.Is(err) {
		t.Errorf("a bad name gives %v", err)
	}
	if got := (price.Query{}).Find(load(t, home)).Offers[0].String(); got != "our-lab 1x-RTX-4090 (1 × RTX-4090, $0.00 an hour)" {
		t.Errorf("the cheapest is %s", got)
	}
	if err := RemoveList(home, "our-lba"); err == nil || !strings.Contains(err.Error(), "did you mean") {
		t.Errorf("a misspelt list gives %v", err)
	}
	if err := RemoveList(home, name); err != nil || slices.ContainsFunc(load(t, home), func(o price.Offer) bool { return o.Kind == price.List }) {
		t.Errorf("the list stays: %v", err)
	}
}
