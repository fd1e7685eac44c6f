package cli

import (
	"fmt"
	"time"

	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/rebalance"
	"github.com/croft/croft/internal/core/unit"
)

// plannedMove is a move in JSON. A single GPU is the first of its list, and null for a workload that has none.
type plannedMove struct {
	Workload    string `json:"workload"`
	FromNode    string `json:"from_node"`
	FromGPU     *int   `json:"from_gpu"`
	FromGPUs    []int  `json:"from_gpus"`
	FromProfile string `json:"from_profile,omitempty"`
	FromStart   *int   `json:"from_start,omitempty"`
	ToNode      string `json:"to_node"`
	ToGPU       *int   `json:"to_gpu"`
	ToGPUs      []int  `json:"to_gpus"`
	ToProfile   string `json:"to_profile,omitempty"`
	ToStart     *int   `json:"to_start,omitempty"`
	Reason      string `json:"reason"`
	DowntimeMS  int64  `json:"estimated_downtime_ms"`
	Resumable   bool   `json:"resumable"`
}

func plannedMoves(moves []rebalance.Move) []plannedMove {
	planned := make([]plannedMove, len(moves))
	for i, m := range moves {
		p := &planned[i]
		*p = plannedMove{
			Workload: m.Name, FromNode: m.From.Node, FromGPUs: heldIndexes(m.From), ToNode: m.To.Node, ToGPUs: heldIndexes(m.To),
			Reason: m.Reason, DowntimeMS: m.Downtime.Std().Milliseconds(), Resumable: m.Movable,
		}
		p.FromProfile, p.FromStart = heldSlice(m.From)
		p.ToProfile, p.ToStart = heldSlice(m.To)
		if len(p.FromGPUs) > 0 && len(p.ToGPUs) > 0 {
			p.FromGPU, p.ToGPU = &p.FromGPUs[0], &p.ToGPUs[0]
		}
	}
	return planned
}

// mostRemarks keeps a trace's thousands of blocked workloads from burying the plan.
const mostRemarks = 10

// printRebalance warns on standard error of what a plan does not achieve, so that a script's user sees it too.
func (a *app) printRebalance(plan rebalance.Result) error {
	if !a.asJSON {
		a.printMoves(plan)
	} else if err := printJSON(a, plannedMoves(plan.Moves)); err != nil {
		return err
	}
	for _, w := range plan.Unmet[:min(len(plan.Unmet), mostRemarks)] {
		a.notef("warning: %s %s", w.Name, w.Reason)
	}
	if more := len(plan.Unmet) - mostRemarks; more > 0 {
		a.notef("warning: and %s", unit.Count(more, "more workload"))
	}
	return nil
}

func (a *app) printMoves(plan rebalance.Result) {
	t := &table{header: []string{"#", "WORKLOAD", "FROM", "TO", "DOWNTIME", "REASON"}, wrap: true}
	var total unit.Duration
	startOver := 0
	for i, m := range plan.Moves {
		downtime := text(downtimeText(m.Downtime))
		if total += m.Downtime; !m.Movable {
			downtime, startOver = cell{downtime.text + " *", yellow}, startOver+1
		}
		t.add(text(fmt.Sprint(i+1)), text(m.Name), text(spotText(m.From)), text(spotText(m.To)), downtime, text(m.Reason))
	}
	a.printTable(t)
	fits := "fits now"
	switch {
	case len(plan.Moves) > 0:
		fits = "then fits"
		a.printf("\n%s, with about %s of downtime in all.\n", unit.Count(len(plan.Moves), "move"), downtimeText(total))
	case len(plan.Unmet) > 0:
		a.printf("No move helps.\n")
	default:
		a.printf("No move is needed.\n")
	}
	if startOver > 0 {
		a.printf("* It does not say that it can resume, so it would also lose the work done so far.\n")
	}
	for _, w := range plan.Opened[:min(len(plan.Opened), mostRemarks)] {
		a.printf("%s %s on %s.\n", printable(w.Name), fits, printable(spotText(w.Placement)))
	}
	if more := len(plan.Opened) - mostRemarks; more > 0 {
		a.printf("There is room for %s.\n", unit.Count(more, "more workload"))
	}
}

func downtimeText(d unit.Duration) string { return unit.Duration(d.Std().Round(time.Second)).String() }

// spotText writes a placement as in "n1 GPU 0, 2g.10gb at 4".
func spotText(p place.Placement) string {
	if len(p.Cards) == 0 {
		return p.Node
	}
	spot := p.Node + " GPU " + heldCardsText(p)
	if profile, start := heldSlice(p); start != nil {
		spot += fmt.Sprintf(", %s at %d", profile, *start)
	}
	return spot
}
