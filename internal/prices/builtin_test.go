package prices

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/published"
)

var today = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)

func load(t *testing.T, home string, providers ...string) []price.Offer {
	t.Helper()
	offers, err := Load(home)
	if err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(offers, func(o price.Offer) bool { return providers != nil && !slices.Contains(providers, o.Provider) })
}

func TestBuiltInRowsAreDatedAndIdentified(t *testing.T) {
	for _, o := range load(t, t.TempDir()) {
		_, known := gpu.Identify(gpu.Listing{Name: o.GPU.Model})
		label, _ := o.NodeSelector()
		if !known || o.Source == "" || o.AsOf.Year() < 2024 || o.Priced && o.Hourly <= 0 ||
			(label != "") != (o.Provider == "coreweave") || o.Spot && o.Provider != "gcp" && o.Provider != "vast" {
			t.Errorf("%v is wrong: %+v", o, *o.Origin)
		}
	}
}

func TestWholeMachinePrices(t *testing.T) {
	offers := load(t, t.TempDir())
	for _, c := range []struct {
		provider, spec string
		host           job.Request
		region, want   string
	}{
		{"runpod", "H100_NVLINK_80GB:8", job.Request{}, "", "runpod NVIDIA H100 80GB HBM3 (8 × H100-SXM, $21.52 an hour)"},
		{"runpod", "RTX PRO 6000 Blackwell Server Edition:3", job.Request{}, "", "runpod NVIDIA RTX PRO 6000 Blackwell Server Edition (3 × RTX-PRO-6000, $5.07 an hour)"},
		{"coreweave", "H200", job.Request{}, "", "coreweave gd-8xh200ib-i128 (8 × H200, $50.44 an hour)"},
		{"coreweave", "A100:40GB:2", job.Request{}, "", "coreweave A100_PCIE_40GB (2 × A100-40GB-PCIe, $4.12 an hour)"},
		{"modal", "H100", job.Request{CPUs: 8 * unit.CPU, Memory: 32 * unit.GiB}, "", "modal H100 (1 × H100-SXM, $5.29 an hour)"},
		{"modal", "H100", job.Request{CPUs: 8 * unit.CPU, Memory: 32 * unit.GiB}, "us", "modal H100 (1 × H100-SXM, $6.08 an hour)"},
		{"modal", "H100", job.Request{CPUs: 8 * unit.CPU, Memory: 32 * unit.GiB}, "us-west", "modal H100 (1 × H100-SXM, $9.25 an hour)"},
		{"aws", "L4", job.Request{}, "", "aws g6.xlarge (1 × L4, $0.80 an hour)"},
		{"aws", "L4:0.2", job.Request{}, "", "aws g6f.2xlarge (0.25 × L4, $0.48 an hour)"},
		{"aws", "nvidia", job.Request{GPU: gpu.Request{Memory: 24 * unit.GiB}}, "", "aws g6e.xlarge (1 × L40S, $1.86 an hour)"},
		{"aws", "T4", job.Request{Memory: 200 * unit.GiB}, "", "aws g4dn.16xlarge (1 × T4, $4.35 an hour)"},
	} {
		q := price.Query{Request: c.host, Providers: []string{c.provider}}
		if c.region != "" {
			q.Regions = []string{c.region}
		}
		var err error
		if q.GPU.Spec, err = gpu.ParseSpec(c.spec); err != nil {
			t.Fatal(err)
		}
		if found := q.Find(offers).Offers; len(found) == 0 || found[0].String() != c.want {
			t.Errorf("%s at %s: got %v, want %s", c.spec, c.provider, found[:min(1, len(found))], c.want)
		}
	}
}

func readShared(t *testing.T, file, name string) (offers []price.Offer) {
	t.Helper()
	if _, err := ReadList(filepath.Join(published.Dir(t, "prices"), file), name, today, func(o price.Offer) { offers = append(offers, o) }); err != nil {
		t.Fatal(err)
	}
	return offers
}

func TestBuiltInAgreesWithTheSnapshots(t *testing.T) {
	for _, provider := range []string{"aws", "coreweave", "gcp", "lambda", "modal", "runpod", "vast"} {
		table := load(t, t.TempDir(), provider)
		for _, want := range readShared(t, provider+".csv", provider) {
			if !slices.ContainsFunc(table, func(o price.Offer) bool {
				return o.InstanceType == want.InstanceType && o.Region == want.Region && o.Hourly == want.Hourly && o.Spot == want.Spot &&
					o.Cards() == want.Cards() && o.GPUMemory() == want.GPUMemory() && o.CPUs == want.CPUs && o.Memory == want.Memory
			}) {
				t.Errorf("the table lacks %v in %q", want, want.Region)
			}
		}
	}
}

func TestSkyPilotSamples(t *testing.T) {
	lambda, table := readShared(t, "skypilot-format/lambda-vms.csv", "lambda"), load(t, t.TempDir(), "lambda")
	for _, got := range lambda {
		if !slices.ContainsFunc(table, func(o price.Offer) bool {
			return o.InstanceType == got.InstanceType && o.GPU.Model == got.GPU.Model && o.Count == got.Count && o.Hourly == got.Hourly
		}) {
			t.Errorf("%v differs from the built-in row", got)
		}
	}
	runpod, vast := readShared(t, "skypilot-format/excerpt-runpod.csv", "runpod"), readShared(t, "skypilot-format/excerpt-vast.csv", "vast")
	gcp := readShared(t, "skypilot-format/excerpt-gcp.csv", "gcp")
	if len(lambda) != 22*17 || len(runpod) != 2 || len(vast) != 4 || len(gcp) != 1 {
		t.Fatalf("got %d offers, and %v, %v and %v", len(lambda), runpod, vast, gcp)
	}
	if runpod[1].GPU.Model != "A100-80GB-PCIe" || vast[0].GPUMemory() != 141*unit.GiB || vast[3].GPU.Model != "RTX-5060-Ti" || gcp[0].Priced {
		t.Errorf("got %v, %v and %v", runpod, vast, gcp)
	}
}
