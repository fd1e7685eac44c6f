package cli

import (
	"encoding/json"
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/refuse"
)

const simulated = `
nodes: [{name: a, cards: "A100-40GB:2", sharing: mig}, {name: b, cards: "T4:4"}]
workloads: [{name: small, gpu_mem: 4GB}, {name: half, gpu: 0.5}, {name: whole, gpu: 1}]`

func TestSimulateComparesAndPlots(t *testing.T) {
	file, plot := scratchFile(t, simulated), filepath.Join(t.TempDir(), "plot.svg")
	out, err := runOffline(t, "simulate", "--nodes", file, "--trace", file, "--policy", "spread,fgd", "--seeds", "1..2,7", "--plot", plot, "--json")
	if err != nil {
		t.Fatal(err)
	}
	var c comparison
	if err := json.Unmarshal([]byte(out), &c); err != nil || c.GPUs != 6 || len(c.Seeds) != 3 || len(c.Policies) != 2 || c.Policies[1].At130 == 0 {
		t.Fatalf("got %s (%v)", out, err)
	}
	text, err := os.ReadFile(plot)
	if err != nil {
		t.Fatal(err)
	}
	var svg struct {
		Lines []struct{} `xml:"polyline"`
	}
	if err := xml.Unmarshal(text, &svg); err != nil || len(svg.Lines) != 4 || strings.Contains(string(text), "NaN") {
		t.Errorf("the plot has %d lines (%v)", len(svg.Lines), err)
	}
}

func TestSimulateRefuses(t *testing.T) {
	file := scratchFile(t, simulated)
	for flags, want := range map[string]string{
		"--policy fgd,sprad":  `did you mean "spread"`,
		"--seeds 9..1":        "runs backwards",
		"--seeds 1..99999":    "more than 1000",
		"--seeds x":           "not a seed",
		"--moves -1":          "negative",
		"--moves 3 --batch":   "keep one",
		"--plot a.png":        ".svg",
		"--plot absent/a.svg": "no such file",
	} {
		_, err := runOffline(t, append([]string{"simulate", "--nodes", file, "--trace", file}, strings.Fields(flags)...)...)
		if !refuse.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flags, err, want)
		}
	}
}
