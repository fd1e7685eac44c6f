package main

import (
	"fmt"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/simulate"
)

// A placer sets itself up on nodes, and returns what places one request.
type placer func([]*place.Node, *place.Mix) func(job.Request) bool

func indexed(policy place.Policy) placer {
	return func(nodes []*place.Node, mix *place.Mix) func(job.Request) bool {
		k := place.NewCluster(nodes, place.Chooser{Policy: policy, Mix: mix})
		return func(r job.Request) bool {
			at, ok := k.Place(r, nil)
			if ok {
				k.Take(at)
			}
			return ok
		}
	}
}

func plain(shortcuts bool) placer {
	return func(nodes []*place.Node, mix *place.Mix) func(job.Request) bool {
		return newPlainFGD(nodes, mix, shortcuts).admit
	}
}

// cpuTime is what the process has used, garbage collection included. Unlike the clock, it does not count waiting for a CPU.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// pace times a whole stream. It returns decisions a second, and the demand that was placed.
func pace(s *simulate.Scenario, seed int64, p placer) (perSecond, placed float64) {
	stream, nodes := s.Draw(seed)
	admit := p(nodes, s.Mix())
	runtime.GC()
	start := cpuTime()
	for _, a := range stream {
		if admit(a.Request) {
			placed += a.Demand
		}
	}
	return float64(len(stream)) / (cpuTime() - start).Seconds(), placed
}

// plainEvery has the plain FGD, which takes seconds, run on every fourth seed.
const plainEvery = 4

// speed takes turns between the measurements, so that other load on the machine falls on all alike.
func (b *bench) speed() error {
	small, err := b.scenario("default", 1)
	if err != nil {
		return err
	}
	large, err := b.scenario("default", 10)
	if err != nil {
		return err
	}
	var plains, tuneds, smalls, larges []float64
	same := true
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for i, seed := range b.seeds {
		rate, _ := pace(small, seed, indexed(place.LeastWaste))
		smalls = append(smalls, rate)
		rate, _ = pace(large, seed, indexed(place.LeastWaste))
		larges = append(larges, rate)
		if i%plainEvery != 0 {
			continue
		}
		rate, placed := pace(small, seed, plain(false))
		plains = append(plains, rate)
		rate, _ = pace(small, seed, plain(true))
		tuneds = append(tuneds, rate)
		_, ours := pace(small, seed, indexed(place.FGD))
		same = same && ours == placed
	}
	slow, fast, scaled := median(plains), median(smalls), median(larges)
	b.judge("decisions a second", fmt.Sprintf("%.0f (%.0f×)", fast, fast/slow), fmt.Sprintf("plain FGD %.0f", slow), "at least 100×", fast >= 100*slow)
	b.note("the same, beside FGD with shortcuts", fmt.Sprintf("%.0f (%.0f×)", fast, fast/median(tuneds)), fmt.Sprintf("%.0f", median(tuneds)))
	b.judge("the same, ten times the nodes", fmt.Sprintf("%.0f (%.2f× as slow)", scaled, fast/scaled), "", "at most 2×", fast <= 2*scaled)
	b.judge("plain FGD allocates what fgd does", fmt.Sprint(same), "", "true", same)
	return nil
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}
