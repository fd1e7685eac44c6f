// Package device finds this machine's GPUs, reads what is happening on them and slices them,
// through the vendors' command-line tools.
package device

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/croft/croft/internal/core/gpu"
)

const (
	defaultTimeout = 10 * time.Second
	// killGrace is how long a killed tool has to die before it is left behind.
	killGrace = 250 * time.Millisecond
	// usualFolders hold the tools on machines whose PATH often lacks them.
	usualFolders = "/opt/rocm/bin:/usr/lib/wsl/lib:/usr/local/nvidia/bin"
)

// Reading is one look at a machine's cards.
type Reading struct {
	// At is when the probe began, so everything in the reading is at least this new.
	At time.Time `json:"at"`
	// Cards has NVIDIA's cards and then AMD's, each in their tool's order.
	Cards []gpu.Status `json:"cards"`
	// Links is by place in Cards. It is nil unless there are several NVIDIA cards and their tool describes it.
	Links gpu.Links `json:"links,omitempty"`
	// Warnings say what went wrong and what to try.
	Warnings []string `json:"warnings,omitempty"`
	// Failed lists the vendors whose tool was present but gave no usable answer.
	// Their cards are unknown, not gone.
	Failed []gpu.Vendor `json:"failed,omitempty"`
	// NoTools is set when no vendor's tool is installed, as on a machine without GPUs.
	NoTools bool `json:"no_tools,omitempty"`
}

// Prober runs the tools. Its zero value is ready, and it is safe for concurrent use.
type Prober struct {
	// Timeout bounds a whole probe. The default is 10 seconds.
	Timeout time.Duration
	// Path is searched for the tools. The default is PATH and the vendors' usual folders.
	Path string
}

// report is what one vendor's tools had to say.
type report struct {
	cards    []gpu.Status
	links    gpu.Links
	warnings []string
	failed   bool
	// unsure says why the MIG slices are not known well enough to change them.
	unsure error
	// torn is set when slices changed between one listing and the next.
	torn bool
}

func failure(warning string) report { return report{warnings: []string{warning}, failed: true} }

// source is how one vendor's cards are read.
type source struct {
	vendor gpu.Vendor
	tools  []string // best first
	read   func(ctx context.Context, t tool) report
}

func sources() []source {
	return []source{
		{gpu.NVIDIA, []string{nvidiaSMI}, readNVIDIA},
		{gpu.AMD, []string{amdSMI, rocmSMI}, readAMD},
	}
}

// Probe reads every vendor's cards at once. It returns within a moment of the timeout
// or of ctx ending, whatever the tools do. While a tool is stuck beyond killing, this
// process starts no other copy of it.
func (p Prober) Probe(ctx context.Context) Reading {
	reading := Reading{At: time.Now(), NoTools: true}
	ctx, cancel := p.bound(ctx)
	defer cancel()

	all := sources()
	reports := make([]*report, len(all))
	var group sync.WaitGroup
	for i, s := range all {
		if tools := findTools(p.path(), s.tools); len(tools) > 0 {
			group.Go(func() { reports[i] = new(s.ask(ctx, tools)) })
		}
	}
	group.Wait()

	for i, r := range reports {
		if r == nil {
			continue
		}
		reading.NoTools = false
		reading.Cards = append(reading.Cards, r.cards...)
		reading.Warnings = append(reading.Warnings, r.warnings...)
		if r.failed {
			reading.Failed = append(reading.Failed, all[i].vendor)
		}
	}
	if nvidia := reports[0]; nvidia != nil && nvidia.links != nil {
		places := make([]int, len(reading.Cards))
		for i := range places {
			places[i] = i
		}
		reading.Links = nvidia.links.Among(places)
	}
	if reading.NoTools {
		reading.Warnings = []string{"no nvidia-smi, amd-smi or rocm-smi on PATH, so no GPUs were found; " +
			`install the vendor's driver and tools, or declare pretend cards for the fleet, as in cards: "A100-40GB:2"`}
	}
	return reading
}

// ask returns the first usable answer from tools, or else what was wrong with each.
func (s source) ask(ctx context.Context, tools []tool) report {
	failed := report{failed: true}
	for _, t := range tools {
		r, answered := alone(ctx, t, s.read)
		if !answered {
			r = failure(silence(ctx, t.name))
		}
		if !r.failed {
			return r
		}
		failed.cards = append(failed.cards, r.cards...)
		failed.warnings = append(failed.warnings, r.warnings...)
		if ctx.Err() != nil {
			break
		}
	}
	return failed
}

// timedOut is the cause of a context that reached the prober's timeout.
type timedOut time.Duration

func (t timedOut) Error() string { return "did not answer within " + time.Duration(t).String() }

func (p Prober) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, p.timeout(), timedOut(p.timeout()))
}

// silence is the warning for a tool that had not answered when ctx ended.
func silence(ctx context.Context, name string) string {
	if late, ok := errors.AsType[timedOut](context.Cause(ctx)); ok {
		return fmt.Sprintf("%s %v; the driver may be stuck, so run %s by hand and look at dmesg", name, late, name)
	}
	return fmt.Sprintf("%s was stopped before it answered; try again", name)
}

func (p Prober) timeout() time.Duration {
	if p.Timeout <= 0 {
		return defaultTimeout
	}
	return p.Timeout
}

func (p Prober) path() string {
	if p.Path == "" {
		return os.Getenv("PATH") + ":" + usualFolders
	}
	return p.Path
}
