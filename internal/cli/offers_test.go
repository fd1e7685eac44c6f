package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/refuse"
)

// offersHome gives a test an empty state folder, and points every feed at a local server that has only Lambda's SkyPilot file.
func offersHome(t *testing.T) (dir string) {
	t.Helper()
	mux := http.NewServeMux()
	mux.HandleFunc("/catalogs/v8/lambda/vms.csv", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "InstanceType,AcceleratorName,AcceleratorCount,Price,Region\ngpu_1x_a10,A10,1,0.75,us-east-1\ngpu_1x_a10,A10,1,0.75,us-west-1\n")
	})
	mux.HandleFunc("/catalogs/v8/aws/vms.csv", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	for _, name := range []string{"CROFT_VAST_URL", "CROFT_GPUHUNT_URL", "CROFT_SKYPILOT_URL"} {
		t.Setenv(name, server.URL)
	}
	dir = filepath.Join(t.TempDir(), "home")
	t.Setenv("CROFT_HOME", dir)
	return dir
}

// runOffers returns a command's result and its notes.
func runOffers(t *testing.T, line string) (out, notes string, err error) {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "notes"))
	if err != nil {
		t.Fatal(err)
	}
	defer func(usual *os.File) { os.Stderr = usual }(os.Stderr)
	os.Stderr = file
	var result strings.Builder
	a := newApp()
	a.out, a.screen, a.notices = bufio.NewWriter(&result), screen{}, screen{}
	root := a.root()
	root.SetArgs(strings.Fields("offers " + line))
	err = root.ExecuteContext(t.Context())
	written, readErr := os.ReadFile(file.Name())
	if err := errors.Join(readErr, a.out.Flush(), file.Close()); err != nil {
		t.Fatal(err)
	}
	return result.String(), string(written), err
}

func TestOffersJSON(t *testing.T) {
	dir := offersHome(t)
	out, _, err := runOffers(t, "--provider CoreWeave --gpu H100-SXM --cpus 8 --time 30m --json")
	want := `[{"provider":"coreweave","instance_type":"gd-8xh100ib-i128","region":"","gpu":"H100-SXM","gpu_count":8,"gpu_memory_gb":80,` +
		`"usd_per_hour":49.24,"total_usd":24.62,"spot":false,"as_of":"2026-10-04","source":"coreweave.com/pricing, in a third party's transcription",` +
		`"rentable":true,"node_selector":{"node.coreweave.cloud/type":"gd-8xh100ib-i128"},"gpu_vendor":"nvidia","cpus":128,"memory_gb":2048,"disk_gb":null,"arch":"amd64"}]`
	if err != nil || strings.TrimSpace(out) != want {
		t.Errorf("%v; got %s", err, out)
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("a listing made the state folder")
	}
}

func TestOffersListings(t *testing.T) {
	offersHome(t)
	for _, c := range []struct{ line, out, notes string }{
		{"--provider coreweave --gpu A40 --json", `"node_selector":{"gpu.nvidia.com/class":"A40"}`, ""},
		{"--provider coreweave --gpu A40", "undated", ""},
		{"--provider coreweave --gpu B200", "b200-8x", "days old"},
		{"--gpu GB300 --all --json", `"usd_per_hour":null`, ""},
		{"--gpu GB300 --json", "[]", "--all shows"},
		{"--provider coreweave --spot --json", "[]", "it has no spot price"},
		{"--gpu H100:8 --max-price 5", "", "it costs more than $5.00"},
		{"--gpu amd --cuda 12.8..", "", "do not run CUDA"},
		{"--gpu L4 --region eu --spot -n 1", "spot", "`croft offers refresh`"},
		{"--gpu 4090 --cpus 4", "RTX-4090", "whose number of CPUs is unknown"},
		{"sources", "built-in", ""},
	} {
		if out, notes, err := runOffers(t, c.line); err != nil || !strings.Contains(out, c.out) || !strings.Contains(notes, c.notes) {
			t.Errorf("%s: %v\n%s%s", c.line, err, out, notes)
		}
	}
}

func TestOffersRefusals(t *testing.T) {
	offersHome(t)
	for line, want := range map[string]string{
		"--gpu H1000": `did you mean "H100"`, "--gpu T4,Banana": "those on offer include", "--gpu 0": "no GPU", "--memory 16": "has no unit",
		"--provider runpd": `did you mean "runpod"`, "--provider azure": "refresh --provider azure", "--limit 0": "--limit", "--arch mips": "amd64 or arm64",
		"--gpu 2 --gpu-mem 9GB": "part of one card", "--prices absent.csv": "check the path", "refrseh": `did you mean "refresh"`, "H100": "--gpu H100",
		"refresh --provider modal": "no feed", "refresh --feed skypliot": `did you mean "skypilot"`, "refresh --vast-url ftp://x": "base address",
		"refresh --timeout 0": "--timeout", "remove lab": "no list",
	} {
		if _, _, err := runOffers(t, line); !refuse.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", line, err, want)
		}
	}
}

func TestOffersRefreshAndAdd(t *testing.T) {
	offersHome(t)
	out, _, err := runOffers(t, "refresh --provider lambda,aws --json")
	var rows []refreshJSON
	if json.Unmarshal([]byte(out), &rows) != nil || len(rows) != 2 || !rows[0].Updated || rows[1].Updated || err == nil || refuse.Is(err) {
		t.Fatalf("%v: %s", err, out)
	}
	list := filepath.Join(t.TempDir(), "lab.csv")
	if err := os.WriteFile(list, []byte("gpu,usd_per_hour\nA10,0.1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, _, err := runOffers(t, "add "+list); err != nil {
		t.Fatal(err)
	}
	want := `$/HOUR  PROVIDER  MACHINE     GPUS     VRAM   CPUS  RAM  REGION        AGE
$0.10   lab       1x-A10      1 × A10  24 GB  ?     ?                  today
$0.75   lambda    gpu_1x_a10  1 × A10  24 GB  ?     ?    us-east-1 +1  today
`
	// Midnight may pass while the test runs.
	if out, notes, err := runOffers(t, "--provider lab,lambda"); err != nil || strings.ReplaceAll(out, "1d\n", "today\n") != want || notes != "" {
		t.Errorf("%v\n%s%s", err, out, notes)
	}
}

func TestOffersSayWhichCroftCanRent(t *testing.T) {
	offersHome(t)
	out, _, err := runOffers(t, "--all --json")
	var rows []api.Offer
	if err := errors.Join(err, json.Unmarshal([]byte(out), &rows)); err != nil {
		t.Fatal(err)
	}
	got := map[string]bool{}
	for _, row := range rows {
		kind := strings.TrimSpace(row.Provider + " " + row.Tier)
		got[kind] = got[kind] || row.Rentable
	}
	for kind, want := range map[string]bool{"runpod secure": true, "runpod community": false, "lambda": true, "coreweave": true, "coreweave classic": false, "modal sandbox": false, "aws": false} {
		if rentable, listed := got[kind]; !listed || rentable != want {
			t.Errorf("%s: listed %t, rentable %t", kind, listed, rentable)
		}
	}
}
