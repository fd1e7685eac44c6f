package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/croft/croft/internal/core/estimate"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/runs"
)

func (a *app) costOfRuns(flags *costFlags, args []string) error {
	path, _ := flags.text("runs")
	flags.set.Visit(func(flag *pflag.Flag) {
		if flag.Name != "runs" && flag.Name != "json" {
			flags.refusef("--runs takes every setting from its rows; leave out --%s", flag.Name)
		}
	})
	if len(args) > 0 {
		flags.refusef("--runs takes every setting from its rows; leave out %s", args[0])
	}
	if err := errors.Join(flags.refusals...); err != nil {
		return err
	}
	all, err := runs.ReadFile(path)
	if err != nil {
		return err
	}
	var score estimate.Score
	predictions := make([]estimate.Prediction, len(all))
	t := &table{header: []string{"ID", "GPU", "TOKENS/S", "MEASURED", "ERROR", "PEAK GiB", "MEASURED", "ERROR", "FIT", "OUTCOME"}}
	for i, run := range all {
		p := estimate.Fitted().Predict(run)
		score.Add(run, p)
		predictions[i] = estimate.Prediction{ID: p.ID, Speed: significant(p.Speed, 4), PeakGiB: significant(p.PeakGiB, 4), Fit: p.Fit}
		speed, peak, outcome := compared("%.0f", p.Speed, run.Speed), compared("%.1f", p.PeakGiB, run.PeakGiB), ""
		if run.OutOfMemory {
			outcome = "out of memory"
		}
		t.add(text(p.ID), text(run.Card.Name), speed[0], speed[1], speed[2], peak[0], peak[1], peak[2], fitCell(p.Fit), text(outcome))
	}
	if a.asJSON {
		return printJSON(a, predictions)
	}
	if len(all) == 0 {
		a.notef("%s has no runs", path)
	}
	a.printTable(t)
	a.printScore(score)
	return nil
}

// compared gives the cells of a prediction, its measurement and its error.
func compared(format string, predicted, measured float64) [3]cell {
	cells := [3]cell{text(fmt.Sprintf(format, predicted))}
	if measured > 0 {
		cells[1], cells[2] = text(fmt.Sprintf(format, measured)), text(fmt.Sprintf("%+.0f%%", 100*(predicted/measured-1)))
	}
	return cells
}

func (a *app) printScore(score estimate.Score) {
	t := &table{wrap: true}
	errorRow := func(what string, errs []float64) {
		if len(errs) > 0 {
			t.add(text(what), text(fmt.Sprintf("median %.1f%%, p90 %.1f%%, over %s", 100*estimate.Quantile(errs, 0.5), 100*estimate.Quantile(errs, 0.9), unit.Count(len(errs), "run"))))
		}
	}
	fitRow := func(what string, passed, of int) {
		if of > 0 {
			t.add(text(what), text(fmt.Sprintf("%d of %s predicted to fit", passed, unit.Count(of, "run"))))
		}
	}
	errorRow("Throughput error", score.Speed)
	errorRow("Memory error", score.Memory)
	fitRow("Out of memory", score.OutOfMemoryPassed, score.OutOfMemory)
	fitRow("Worked", score.WorkedPassed, score.Worked)
	if len(t.rows) > 0 {
		a.printf("\n")
		a.printTable(t)
	}
}
