package cli

import (
	"context"
	"strings"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

// retryHint is the command that would rerun a failed job, with more of what it ran out of.
func (a *app) retryHint(ctx context.Context, j api.Job) string {
	if j.State != job.Failed || j.Cause == nil || j.Shell {
		return ""
	}
	hint, r := "croft retry "+j.ID, j.Request
	double := func(size unit.Bytes) string {
		return strings.NewReplacer(" ", "", "iB", "B").Replace((2 * size).String())
	}
	switch {
	case *j.Cause == job.OutOfMemory && r.Memory > 0:
		return hint + " --memory " + double(r.Memory)
	case *j.Cause == job.GPUOutOfMemory && r.GPU.Memory > 0 && a.mayHaveCard(ctx, 2*r.GPU.Memory):
		return hint + " --gpu-mem " + double(r.GPU.Memory)
	case *j.Cause == job.GPUOutOfMemory && (r.GPU.Memory > 0 || r.GPU.Share > 0):
		return hint + " --gpu 1"
	case *j.Cause == job.Timeout && r.Time > 0 && j.ExitCode != nil:
		return hint + " --time " + strings.ReplaceAll((2*r.Time).String(), " ", "")
	}
	return hint
}

// mayHaveCard is false only if the farm shows all its cards, and none has that much memory.
func (a *app) mayHaveCard(ctx context.Context, memory unit.Bytes) bool {
	status, err := a.client.Status(ctx, false)
	for _, fleet := range status.Fleets {
		if len(fleet.Workers) == 0 {
			return true
		}
		for _, worker := range fleet.Workers {
			for _, card := range worker.GPUs {
				if card.Usable >= memory {
					return true
				}
			}
		}
	}
	return err != nil
}
