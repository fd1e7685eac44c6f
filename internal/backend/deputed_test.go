package backend

import (
	"testing"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/unit"
)

func machine(t *testing.T, cards string) Worker {
	t.Helper()
	declared, err := gpu.Declare(cards, "fleet")
	if err != nil {
		t.Fatal(err)
	}
	w := Worker{CPUs: 64 * unit.CPU, Memory: 512 * unit.GiB}
	for _, card := range declared {
		card.Geometry = gpu.GeometryOf(card)
		w.Cards = append(w.Cards, Card{Card: card})
	}
	return w
}

func TestOnlyMachinesThatCanExistArePlausible(t *testing.T) {
	for _, cards := range []string{"A30", "A100-40GB:8", "H100:8", "H200", "B200:8", "MI300X:8", "L4"} {
		if !machine(t, cards).Plausible() {
			t.Errorf("%s is not plausible", cards)
		}
	}
	for name, spoil := range map[string]func(*Worker){
		"no CPUs":                func(w *Worker) { w.CPUs = 0 },
		"one card twice":         func(w *Worker) { w.Cards[1] = w.Cards[0] },
		"ragged links":           func(w *Worker) { w.Links = gpu.Links{{0, 1}, {1}} },
		"negative memory":        func(w *Worker) { w.Cards[0].Usable = -1 },
		"a slice outside":        func(w *Worker) { w.Cards[0].Slices = []gpu.Slice{{Start: 63, Size: 2}} },
		"endless layouts":        func(w *Worker) { w.Cards[0].Geometry = &gpu.Geometry{Slicing: gpu.MIG, Slots: 64} },
		"an escape in a model":   func(w *Worker) { w.Cards[0].Model = "\x1b[2J" },
		"an escape in a process": func(w *Worker) { w.Cards[0].Users = []User{{Account: "\x1b[2J"}} },
		"a start outside": func(w *Worker) {
			w.Cards[0].Geometry = &gpu.Geometry{Slicing: gpu.MIG, Slots: 8, Profiles: []gpu.Profile{{Memory: 1, Size: 2, Starts: []int{7}}}}
		},
	} {
		w := machine(t, "H100:2")
		if spoil(&w); w.Plausible() {
			t.Errorf("a machine with %s is plausible", name)
		}
	}
}
