package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/stack"
)

type destroyOptions struct{ yes, deleteData, adopt bool }

// destroyed is the JSON of farm destroy.
type destroyed struct {
	Stack  string `json:"stack"`
	Region string `json:"region"`
	// Deleted is false if there was no such stack.
	Deleted       bool   `json:"deleted"`
	Bucket        string `json:"bucket,omitempty"`
	BucketDeleted bool   `json:"bucket_deleted"`
}

func (a *app) farmDestroy() *cobra.Command {
	var o destroyOptions
	cmd := a.reports(&cobra.Command{
		Use:   "destroy [FILE]",
		Short: "Delete what `farm apply` created on AWS Deadline Cloud",
		Long: "Delete the stack and the budgets that `croft farm apply` created on AWS Deadline Cloud, after asking.\n" +
			"It is the stack of FILE, or else of the farm in force, or else of ./farm.yaml. The bucket of jobs' files is kept.",
		Args: needs(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.destroyFarm(cmd.Context(), args, o) },
	})
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&o.deleteData, "delete-data", false, "also delete the bucket, with all jobs' inputs and outputs")
	adoptFlag(cmd, &o.adopt)
	return cmd
}

// doomedFleet returns the settings of a fleet in the stack to destroy. They have Deployed if it is the current farm's.
func doomedFleet(current farm.Farm, args []string) (*farm.DeadlineSettings, error) {
	deployed := deployedFleet(current)
	if deployed != nil && len(args) == 0 {
		return deployed, nil
	}
	f, err := readFarm(args)
	fleets := stack.PlanOf(f).Fleets
	switch {
	case err != nil && len(args) > 0:
		return nil, err
	case err != nil:
		return nil, refuse.Errorf("the farm in force has no stack on AWS Deadline Cloud; name the file that made one, since %w", err)
	case len(fleets) == 0:
		return nil, refuse.Errorf("the farm has no stack on AWS Deadline Cloud, so there is nothing to destroy; to remove other fleets, apply a farm file without them")
	case sameStack(deployed, fleets[0].Deadline):
		return deployed, nil
	}
	return fleets[0].Deadline, nil
}

func (a *app) destroyFarm(ctx context.Context, args []string, o destroyOptions) error {
	current, err := a.client.Farm(ctx)
	if err != nil {
		return err
	}
	fleet, err := doomedFleet(current, args)
	if err != nil {
		return err
	}
	s, err := a.openStack(ctx, fleet, o.adopt)
	if err != nil {
		return err
	}
	defer s.Close()
	result := destroyed{Stack: s.Name, Region: s.Region}
	if result.Deleted, result.Bucket, err = s.Look(ctx); err != nil {
		return err
	}
	if fleet.Deployed != nil {
		result.Bucket = cmp.Or(result.Bucket, fleet.Deployed.Bucket)
		if err := a.checkUnfinished(ctx, current, stack.Plan{}, queuesWithoutStack(current)); err != nil {
			return err
		}
	}
	if result.Deleted || fleet.Deployed != nil {
		if err := a.confirmDestroy(s, result, o); err != nil {
			return err
		}
		if err := untilInterrupted(ctx, "destroy", func(ctx context.Context) error { return destroy(ctx, s, &result, o.deleteData) }); err != nil {
			return err
		}
	}
	// The record goes last, so that a second try still knows the bucket.
	if fleet.Deployed != nil {
		if err := a.forgetStack(ctx); err != nil {
			return err
		}
	}
	return a.printDestroyed(s, result)
}

func queuesWithoutStack(f farm.Farm) []farm.Queue {
	queues, doomed := slices.Clone(f.Queues), stack.PlanOf(f).Fleets
	for i, q := range queues {
		queues[i].Fleets = slices.DeleteFunc(slices.Clone(q.Fleets), func(name string) bool {
			return slices.ContainsFunc(doomed, func(fleet farm.Fleet) bool { return fleet.Name == name })
		})
	}
	return queues
}

func (a *app) confirmDestroy(s *stack.Stack, found destroyed, o destroyOptions) error {
	if o.yes {
		return nil
	}
	what := fmt.Sprintf("This deletes %s: its farm, fleets and budgets, and its queues with their record of jobs.", s)
	if !found.Deleted {
		what = fmt.Sprintf("These credentials see nothing of %s, so croft will forget it.", s)
	}
	if found.Bucket != "" && o.deleteData {
		what += fmt.Sprintf(" It deletes s3://%s, with every job's inputs and outputs.", found.Bucket)
	} else if found.Bucket != "" {
		what += fmt.Sprintf(" It keeps s3://%s.", found.Bucket)
	}
	a.notef("%s", what)
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return refuse.Errorf("nothing was deleted, since there is no terminal to ask on; add --yes")
	}
	fmt.Fprint(os.Stderr, "Go ahead? [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was deleted")
	}
	return nil
}

func destroy(ctx context.Context, s *stack.Stack, result *destroyed, deleteData bool) error {
	bucket, err := s.Destroy(ctx)
	if result.Bucket = cmp.Or(bucket, result.Bucket); err != nil || !deleteData || result.Bucket == "" {
		return err
	}
	if err := s.DeleteBucket(ctx, result.Bucket); err != nil {
		return fmt.Errorf("the stack is deleted, but not s3://%s: %w", result.Bucket, err)
	}
	result.BucketDeleted = true
	return nil
}

// forgetStack leaves the fleets in the farm, as ones that are not deployed.
func (a *app) forgetStack(ctx context.Context) error {
	current, err := a.client.Farm(ctx)
	if err != nil {
		return err
	}
	for _, fleet := range stack.PlanOf(current).Fleets {
		fleet.Deadline.Deployed = nil
	}
	_, err = a.client.Apply(ctx, current)
	return err
}

func (a *app) printDestroyed(s *stack.Stack, result destroyed) error {
	switch {
	case a.asJSON:
		return printJSON(a, result)
	case result.Deleted:
		a.printf("deleted %s\n", s)
	default:
		a.printf("%s does not exist\n", s)
	}
	if bucket := printable(result.Bucket); result.BucketDeleted {
		a.printf("deleted s3://%s\n", bucket)
	} else if bucket != "" {
		a.printf("kept s3://%s, which is billed until you run `aws s3 rb --force s3://%[1]s`\n", bucket)
	}
	return nil
}
