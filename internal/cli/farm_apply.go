package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/stack"
)

func (a *app) farmApply() *cobra.Command {
	var adopt bool
	cmd := a.reports(&cobra.Command{
		Use:   "apply [FILE]",
		Short: "Make a farm file the farm, and show what changed",
		Long: "Make a farm file (./farm.yaml by default) the farm, and show what changed. Running tasks carry on.\n" +
			"Fleets on AWS Deadline Cloud are deployed first, with their queues' budgets.",
		Args: needs(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			next, err := readFarm(args)
			if err != nil {
				return err
			}
			return a.applyFarm(cmd.Context(), next, adopt)
		},
	})
	adoptFlag(cmd, &adopt)
	return cmd
}

func (a *app) applyFarm(ctx context.Context, next farm.Farm, adopt bool) error {
	plan := stack.PlanOf(next)
	if len(plan.Queues) > 0 {
		if err := plan.Check(); err != nil {
			return err
		}
	}
	current, err := a.client.Farm(ctx)
	if err != nil {
		return err
	}
	before, deploys := deployedFleet(current), len(plan.Queues) > 0
	kept := len(plan.Fleets) > 0 && sameStack(before, plan.Fleets[0].Deadline)
	var left stack.Plan
	if kept {
		// A stack stays where it is, whatever AWS_REGION has become. Its last queue is deleted as any other is.
		plan.Fleets[0].Deadline.Deployed, left, deploys = before.Deployed, plan, true
	}
	if err := a.checkUnfinished(ctx, current, left, next.Queues); err != nil {
		return err
	}
	if deploys {
		if err := a.deploy(ctx, plan, adopt); err != nil {
			return err
		}
	}
	applied, err := a.client.Apply(ctx, next)
	if err != nil && deploys {
		return errors.Join(err, errors.New("the stack on AWS does match the file; run `croft farm apply` again once that is mended"))
	} else if err != nil {
		return err
	}
	if before != nil && !kept {
		a.notef("warning: the stack %s in %s is no longer in the farm, and stays on AWS; to delete it, run `croft farm destroy FILE` with the file that made it",
			before.Deployed.Stack, before.Deployed.Region)
	}
	a.noteBudgets(next)
	if a.asJSON {
		return printJSON(a, applied)
	} else if len(applied.Changes) == 0 {
		a.printf("no changes\n")
	}
	for _, change := range applied.Changes {
		a.printf("%s\n", a.screen.paint(map[byte]colour{'+': green, '-': red, '~': yellow}[change[0]], printable(change)))
	}
	return nil
}

// deploy records the stack's outputs in the plan's fleets, whose settings are the farm's own.
func (a *app) deploy(ctx context.Context, plan stack.Plan, adopt bool) error {
	s, err := a.openStack(ctx, plan.Fleets[0].Deadline, adopt)
	if err != nil {
		return err
	}
	defer s.Close()
	return untilInterrupted(ctx, "apply", func(ctx context.Context) error {
		deployed, err := s.Deploy(ctx, plan)
		for _, fleet := range plan.Fleets {
			fleet.Deadline.Deployed = deployed[fleet.Name]
		}
		return err
	})
}

// noteBudgets says who holds each queue's spending on Deadline Cloud, and how well.
func (a *app) noteBudgets(f farm.Farm) {
	for _, q := range f.Queues {
		uses := func(kind func(farm.Fleet) bool) bool {
			return slices.ContainsFunc(f.Fleets, func(fleet farm.Fleet) bool { return slices.Contains(q.Fleets, fleet.Name) && kind(fleet) })
		}
		if uses(farm.Fleet.InStack) {
			a.notef("AWS holds queue %s to %s only approximately, from its own estimates and with a delay; then it cancels running tasks", q.Name, q.Budget)
			if uses(func(fleet farm.Fleet) bool { return farm.Rents(fleet.Backend) }) {
				a.notef("warning: queue %s may spend its budget twice: once on Deadline Cloud, and once on rented machines", q.Name)
			}
		}
		if uses(func(fleet farm.Fleet) bool { return fleet.Deadline != nil && !fleet.InStack() }) {
			a.notef("warning: croft sets no budget in an existing farm on Deadline Cloud; only that farm's own budgets limit what queue %s spends there", q.Name)
		}
	}
	if slices.ContainsFunc(f.Fleets, func(fleet farm.Fleet) bool {
		return fleet.InStack() && fleet.Deadline.Deployed != nil && !fleet.Deadline.GPU.IsZero()
	}) {
		a.notef("no GPU worker starts until the account has a quota of G instance GPUs for Deadline Cloud, which is 0 at first; see AWS's Service Quotas")
	}
	for _, fleet := range f.Fleets {
		if fleet.InStack() && fleet.Deadline.Deployed == nil {
			a.notef("no queue uses fleet %s, so it was not deployed", fleet.Name)
		} else if fleet.InStack() && fleet.Deadline.MinWorkers > 0 {
			a.notef("warning: fleet %s keeps workers while it is idle, which no queue's budget limits", fleet.Name)
		}
	}
}
