package main

import (
	"bytes"
	"math"
	"path/filepath"
	"testing"

	"github.com/croft/croft/internal/core/estimate"
	"github.com/croft/croft/internal/format/runs"
	"github.com/croft/croft/internal/published"
)

func TestASourceDoesNotInformItsOwnPrediction(t *testing.T) {
	model, _ := estimate.FindModel("Qwen3-8B")
	card, _ := estimate.FindCard("H200")
	honest := estimate.Run{Source: "honest", Card: card, Setup: estimate.Setup{Shape: model.Shape, SeqLen: 4096}}
	honest.Speed = 0.8 * prior().Speed(honest.Setup, card)
	boastful := honest
	boastful.Source, boastful.Speed = "boastful", 2*honest.Speed
	if got := heldOut([]estimate.Run{honest, boastful})[1].Speed; math.Abs(got/honest.Speed-1) > 0.01 {
		t.Errorf("predicted %v from a run that measured %v", got, honest.Speed)
	}
}

func TestTargetsAreMetAndConstantsCurrent(t *testing.T) {
	all, err := runs.ReadFile(filepath.Join(published.Dir(t, "training"), "measured.csv"))
	if err != nil {
		t.Fatal(err)
	}
	predictions := heldOut(all)
	if out := new(bytes.Buffer); !report(out, all, predictions) {
		t.Errorf("a target is missed:\n%s", out)
	}
	fresh, shipped := fit(all), estimate.Fitted()
	for i, field := range fields(&fresh) {
		if math.Abs(*field / *fields(&shipped)[i] - 1) > 0.02 {
			t.Fatalf("the fit gives %+v and the binary has %+v; run `go run ./bench/fit -write`", fresh, shipped)
		}
	}
}
