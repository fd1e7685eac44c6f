// Package timing is what the benchmarks that time whole commands share.
package timing

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// Build builds croft into dir, as it is released, and returns its path. It must be run from the project's root.
func Build(dir string) (string, error) {
	croft := filepath.Join(dir, "croft")
	build := exec.Command("go", "build", "-o", croft, "./cmd/croft")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := build.Run(); err != nil {
		return "", fmt.Errorf("building croft: %w", err)
	}
	return croft, nil
}

// Rounds says how contenders are timed.
type Rounds struct {
	Count int
	// Prepare, if set, comes before each round, and a Pause before each contender. Neither is timed.
	Prepare func()
	Pause   time.Duration
}

// Medians times the contenders in turn, round after round, so that drift in the machine falls on all alike.
// Each round starts with a different one, and a first round is thrown away.
func (r Rounds) Medians(contenders ...func()) []time.Duration {
	samples := make([][]time.Duration, len(contenders))
	for round := range r.Count + 1 {
		if r.Prepare != nil {
			r.Prepare()
		}
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			time.Sleep(r.Pause)
			began := time.Now()
			if contenders[i](); round > 0 {
				samples[i] = append(samples[i], time.Since(began))
			}
		}
	}
	result := make([]time.Duration, len(contenders))
	for i, times := range samples {
		slices.Sort(times)
		result[i] = times[len(times)/2]
	}
	return result
}
