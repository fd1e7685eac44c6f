package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/stack"
)

func adoptFlag(cmd *cobra.Command, adopt *bool) {
	cmd.Flags().BoolVar(adopt, "adopt", false, "take over a stack on AWS that was deployed from another home, or by hand")
}

func (a *app) openStack(ctx context.Context, fleet *farm.DeadlineSettings, adopt bool) (*stack.Stack, error) {
	h, err := a.homeThere(ctx, "changing a stack on AWS Deadline Cloud", true)
	if err != nil {
		return nil, err
	}
	id, err := h.ID()
	if err != nil {
		return nil, err
	}
	return stack.Open(fleet, stack.User{Environ: os.Environ(), Home: id, Adopt: adopt, Say: func(line string) { a.notef("%s", line) }})
}

// deployedFleet returns the settings of any fleet that is in a deployed stack, or nil.
func deployedFleet(f farm.Farm) *farm.DeadlineSettings {
	for _, fleet := range f.Fleets {
		if fleet.InStack() && fleet.Deadline.Deployed != nil {
			return fleet.Deadline
		}
	}
	return nil
}

// sameStack reports whether a fleet of a file is in the stack of a deployed one, which may be nil.
func sameStack(deployed, fleet *farm.DeadlineSettings) bool {
	return deployed != nil && deployed.StackName() == fleet.StackName() && deployed.Endpoint == fleet.Endpoint &&
		(fleet.Region == "" || fleet.Region == deployed.RegionInUse())
}

// checkUnfinished refuses to take a deployed queue or fleet from under a job. The plan is what
// will be left of the current stack, and queues are those of the next farm.
func (a *app) checkUnfinished(ctx context.Context, current farm.Farm, left stack.Plan, queues []farm.Queue) error {
	if deployedFleet(current) == nil {
		return nil
	}
	jobs, err := a.allJobs(ctx, []job.State{job.Queued, job.Running})
	if err != nil {
		return err
	}
	deployed := stack.PlanOf(current).Queues
	for _, j := range jobs {
		// One that is not placed yet can go to any fleet of its queue.
		placedIn := func(q farm.Queue) bool {
			return q.Name == j.Queue && j.Fleet != nil && slices.Contains(q.Fleets, *j.Fleet)
		}
		waitsIn := func(q farm.Queue) bool { return q.Name == j.Queue && j.Fleet == nil && len(q.Fleets) > 0 }
		if slices.ContainsFunc(deployed, placedIn) && !slices.ContainsFunc(left.Queues, placedIn) ||
			slices.ContainsFunc(deployed, waitsIn) && !slices.ContainsFunc(queues, waitsIn) {
			return refuse.Errorf("job %s is %s in queue %q, which would lose its place on Deadline Cloud; let it finish, or cancel it first", j.ID, j.State, j.Queue)
		}
	}
	return nil
}

// untilInterrupted runs the part of a farm command that waits for AWS.
func untilInterrupted(ctx context.Context, command string, work func(context.Context) error) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := work(ctx)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("interrupted; AWS carries on with what it has begun, so run `croft farm %s` again to finish", command)
	}
	return err
}
