package device

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/device/devicetest"
)

func migMachine(t *testing.T, cards int) (*devicetest.MIG, Prober) {
	t.Helper()
	smi := devicetest.NewMIG(t, cards)
	return smi, Prober{Path: smi.Dir, Timeout: patient}
}

func wantLayout(t *testing.T, smi *devicetest.MIG, card int, want string) {
	t.Helper()
	if got := smi.Layout(card); got != want {
		t.Errorf("card %d has %q, want %q", card, got, want)
	}
	if rejected := smi.Rejected(); len(rejected) > 0 {
		t.Errorf("the driver had to refuse %q", rejected)
	}
}

func TestReadingOfSlicedCards(t *testing.T) {
	smi, prober := migMachine(t, 3)
	large, small := smi.Create(1, "3g.20gb", 4), smi.Create(1, "1g.5gb+me", 0)
	smi.StartProcess(large, 77, unit.GiB)
	prober.Probe(t.Context())
	r := prober.Probe(t.Context())
	wantWarnings(t, r)
	card := r.Cards[1]
	if diff := cmp.Diff([]gpu.Slice{
		{UUID: small, Profile: "1g.5gb+me", Memory: 4864 * unit.MiB, Units: 14, Size: 1, Instance: 1},
		{UUID: large, Profile: "3g.20gb", Memory: 19968 * unit.MiB, Units: 42, Start: 4, Size: 4},
	}, card.Slices); diff != "" || card.Processes[0].Slice != large {
		t.Errorf("processes %+v, slices (-want +got):\n%s", card.Processes, diff)
	}
	driver := card.Geometry
	card.Geometry = nil
	if diff := cmp.Diff(gpu.GeometryOf(card.Card), driver); diff != "" {
		t.Errorf("geometry (-table +driver):\n%s", diff)
	}
	if diff := cmp.Diff(gpu.Links{{0, 22, 1}, {22, 0, 1}, {1, 1, 0}}, r.Links); diff != "" {
		t.Errorf("links (-want +got):\n%s", diff)
	}
	if got := []int{smi.Calls("topo"), smi.Calls("mig -lgip"), smi.Calls("mig -lgipp"), smi.Calls("mig -lgi")}; !slices.Equal(got, []int{1, 3, 3, 2}) {
		t.Errorf("two probes made %v calls of topo, -lgip, -lgipp and -lgi", got)
	}
}

func TestAnotherProcessesReadingSparesTheListings(t *testing.T) {
	smi, prober := migMachine(t, 2)
	first := prober.Probe(t.Context())
	used := findTools(smi.Dir, []string{nvidiaSMI})[0]
	knownLinks.forget(linksKey(used, first.Cards))
	prober.learn(first)
	if r := prober.Probe(t.Context()); r.Links == nil || smi.Calls("topo") != 1 {
		t.Errorf("got links %v after %d calls", r.Links, smi.Calls("topo"))
	}
}

func TestWithoutPermission(t *testing.T) {
	smi, prober := migMachine(t, 1)
	uuid := smi.Create(0, "3g.20gb", 4)
	smi.Deny(true)
	prober.Probe(t.Context())
	r := prober.Probe(t.Context())
	wantWarnings(t, r)
	card := r.Cards[0].Card
	if s := card.Slices[0]; s.UUID != uuid || s.Size != 0 || s.Units != 42 || card.Geometry != nil || smi.Calls("mig") != 2 || smi.Calls("topo") != 0 {
		t.Errorf("got %+v after %d calls of mig", card, smi.Calls("mig"))
	}
	if _, err := prober.CreateSlice(t.Context(), card, "7g.40gb", 0, card.Slices); !errors.Is(err, ErrPermanent) {
		t.Errorf("got %v", err)
	}
	smi.Deny(false)
	if _, err := prober.CreateSlice(t.Context(), card, "7g.40gb", 0, card.Slices); err != nil {
		t.Error(err)
	}
	wantLayout(t, smi, 0, "7g.40gb@0")
}

func TestCreateSliceIsRepeatableAfterEveryStep(t *testing.T) {
	const steps = 6 // two instances to destroy and one to make, each with its compute instance
	for done := range steps + 1 {
		t.Run(fmt.Sprint(done), func(t *testing.T) {
			smi, prober := migMachine(t, 2)
			smi.Create(0, "1g.5gb", 0)
			smi.Create(1, "1g.5gb", 0)
			smi.Create(1, "2g.10gb", 2)
			smi.StartProcess(smi.Create(1, "3g.20gb", 4), 9, unit.GiB)
			card := prober.Probe(t.Context()).Cards[1].Card
			smi.FailAfter(done)
			if _, err := prober.CreateSlice(t.Context(), card, "4g.20gb", 0, card.Slices[:2]); (err == nil) != (done == steps) || errors.Is(err, ErrPermanent) {
				t.Errorf("got %v", err)
			}
			smi.FailAfter(steps - done)
			made, err := prober.CreateSlice(t.Context(), card, "4g.20gb", 0, card.Slices[:2])
			if err != nil || made.UUID != smi.Instances()[1].UUID || made.Units != 56 {
				t.Errorf("got %+v, %v", made, err)
			}
			wantLayout(t, smi, 0, "1g.5gb@0")
			wantLayout(t, smi, 1, "4g.20gb@0 3g.20gb@4")
		})
	}
}

func TestNothingIsRemovedForAChangeThatCannotBeMade(t *testing.T) {
	smi, prober := migMachine(t, 1)
	smi.Create(0, "1g.5gb", 0)
	busy := smi.Create(0, "2g.10gb", 2)
	card := prober.Probe(t.Context()).Cards[0].Card
	smi.StartProcess(busy, 9, unit.GiB)
	for _, c := range []struct {
		profile string
		start   int
		remove  []gpu.Slice
		want    error
	}{
		{"4g.20gb", 0, card.Slices, ErrInUse},
		{"4g.20gb", 0, card.Slices[:1], ErrInUse},
		{"2g.10gb", 1, card.Slices[:1], ErrPermanent},
		{"9g.99gb", 0, card.Slices[:1], ErrPermanent},
	} {
		if _, err := prober.CreateSlice(t.Context(), card, c.profile, c.start, c.remove); !errors.Is(err, c.want) {
			t.Errorf("%s at %d: got %v, want %v", c.profile, c.start, err, c.want)
		}
	}
	if err := prober.RemoveSlice(t.Context(), card, card.Slices[1]); !errors.Is(err, ErrInUse) {
		t.Errorf("got %v", err)
	}
	wantLayout(t, smi, 0, "1g.5gb@0 2g.10gb@2")

	smi.EndProcess(9)
	if err := prober.RemoveSlice(t.Context(), card, card.Slices[1]); err != nil {
		t.Error(err)
	}
	// Its successor has the same number, profile and position.
	smi.Create(0, "2g.10gb", 2)
	if err := prober.RemoveSlice(t.Context(), card, card.Slices[1]); err != nil {
		t.Error(err)
	}
	wantLayout(t, smi, 0, "1g.5gb@0 2g.10gb@2")
}

func TestCallsTakeTurns(t *testing.T) {
	smi, prober := migMachine(t, 1)
	card := prober.Probe(t.Context()).Cards[0].Card
	var group sync.WaitGroup
	for i := range 6 {
		group.Go(func() {
			if _, err := prober.CreateSlice(t.Context(), card, "2g.10gb", i%3*2, nil); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	wantLayout(t, smi, 0, "2g.10gb@0 2g.10gb@2 2g.10gb@4")
}

func TestMIGModeIsNotSwitchedOn(t *testing.T) {
	smi := devicetest.NewNVIDIA(t)
	card := gpu.Card{UUID: "GPU-a", Vendor: gpu.NVIDIA, Model: "NVIDIA A100-SXM4-40GB", Memory: 40 * unit.GiB}
	smi.Set(gpu.Status{Card: card})
	_, err := Prober{Path: smi.Dir, Timeout: patient}.CreateSlice(t.Context(), card, "1g.5gb", 0, nil)
	if !errors.Is(err, ErrPermanent) || !strings.Contains(err.Error(), "-mig 1") || smi.Calls() != 1 {
		t.Errorf("got %v after %d calls", err, smi.Calls())
	}
}

func TestStandInRefusesWhatTheDriverWould(t *testing.T) {
	smi, _ := migMachine(t, 1)
	smi.StartProcess(smi.Create(0, "3g.20gb", 0), 9, unit.GiB)
	smi.Create(0, "1g.5gb+me", 4)
	refused := []string{"mig -cgi 5", "mig -cgi 19:3", "mig -cgi 14:5", "mig -cgi 19:7", "mig -cgi 20:5", "mig -dci -gi 0", "mig -dgi -gi 1"}
	for _, args := range refused {
		if out, err := exec.CommandContext(t.Context(), filepath.Join(smi.Dir, nvidiaSMI), strings.Fields(args)...).Output(); err == nil {
			t.Errorf("%s: got %s", args, out)
		}
	}
	if got := smi.Rejected(); !slices.Equal(got, refused) || smi.Layout(0) != "3g.20gb@0 1g.5gb+me@4" {
		t.Errorf("it refused %q and has %s", got, smi.Layout(0))
	}
}

func TestProfileCapture(t *testing.T) {
	card := gpu.Card{Vendor: gpu.NVIDIA, Model: "NVIDIA H100 NVL", Memory: 95830 * unit.MiB}
	var got []string
	for _, p := range driverGeometry(parseProfiles(captures(t, "mig/*")["h100-nvl-lgip.txt"], 0), nil, gpu.GeometryOf(card)).Profiles {
		got = append(got, fmt.Sprintf("%s %s %du %v:%d", p.Name, mebibytes(&p.Memory), p.Units, p.Starts, p.Size))
	}
	if diff := cmp.Diff([]string{
		"1g.12gb 11008 16u [0 1 2 3 4 5 6]:1", "1g.24gb 22144 26u [0 2 4 6]:2", "2g.24gb 22144 32u [0 2 4]:2",
		"3g.47gb 47488 60u [0 4]:4", "4g.47gb 47488 64u [0]:4", "7g.94gb 95360 132u [0]:8",
	}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTopologyCaptures(t *testing.T) {
	numbered := func(count int) []gpu.Status {
		cards := make([]gpu.Status, count)
		for i := range cards {
			cards[i].Index = i
		}
		return cards
	}
	want := map[string][2]int{"multi-gpu-0.txt": {2, 12}, "multi-gpu-1.txt": {2, 3}, "multi-gpu-2.txt": {8, 22}, "multi-gpu-3.txt": {8, 28}}
	for name, text := range captures(t, "topo/*") {
		count, rank := want[name][0], want[name][1]
		links := make(gpu.Links, count)
		for i := range links {
			links[i] = slices.Repeat([]int{rank}, count)
			links[i][i] = 0
		}
		if got := parseLinks(text, numbered(count)); !cmp.Equal(got, links) {
			t.Errorf("%s: got %v", name, got)
		}
	}
	for name, text := range captures(t, "nvidia-split/*.topo-m.txt") {
		if got := parseLinks(text, numbered(2)); got != nil {
			t.Errorf("%s describes one card or none, but gave %v", name, got)
		}
	}
}
