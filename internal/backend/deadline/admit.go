package deadline

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// Admit implements backend.Backend. It also refuses for credentials that do not work, while their owner is there to be told.
func (b *Backend) Admit(ctx context.Context, fleet farm.Fleet, spec *job.Spec) error {
	to, err := targetOf(fleet, spec.Queue)
	if err = cmp.Or(unenforceable(spec), err); err != nil {
		return err
	}
	for i := range spec.Steps {
		if err := fits(fleet, &spec.Steps[i]); err != nil {
			return err
		}
	}
	const anyID = 1
	written, err := write(fleet, *spec, anyID, nil, attach.Tree{})
	if err != nil {
		return err
	}
	c, err := dial(to, b.environ)
	if err != nil {
		return err
	}
	defer c.session.Close()
	if areas, region := spec.Rent.Regions, c.session.Region(); !price.InRegions(region, areas) {
		return refuse.Errorf("the fleet is in %s, and the job asks for %s; remove --region", region, strings.Join(areas, " or "))
	}
	if err = c.readQueue(ctx); err == nil && (spec.Attachments != nil || !spec.Steps[0].Session) {
		_, err = c.attachments(ctx)
	}
	if err == nil {
		_, err = c.parameters(ctx, &written)
	}
	if lasting(err) {
		return refuse.Wrap(err)
	}
	return err
}

// unenforceable refuses what a job relies on, and Deadline Cloud would not keep to.
func unenforceable(spec *job.Spec) error {
	switch rent := spec.Rent; {
	case rent.Budget != nil && *rent.Budget == 0:
		return refuse.Errorf("the job has a --budget of 0, and Deadline Cloud's workers are paid for")
	case rent.Budget != nil:
		return refuse.Errorf("a job's --budget cannot be enforced on Deadline Cloud, which has budgets only for whole queues and holds those approximately; " +
			"remove it, and bound the job with --time and --max-parallel")
	case rent.MaxPrice != nil:
		return refuse.Errorf("--max-price cannot be enforced on Deadline Cloud, which chooses the instances itself; remove it, and narrow the fleet in farm.yaml")
	}
	for _, v := range spec.Context.Variables {
		if v.Secret != "" {
			return refuse.Errorf("--secret %s cannot be used on Deadline Cloud, where all who can read a queue can read its jobs; "+
				"have the task fetch it, as from AWS Secrets Manager", v.Secret)
		}
		if v.Masked {
			return refuse.Errorf("--env %s forwards a secret, and all who can read a Deadline Cloud queue can read its jobs; "+
				"have the task fetch it, as from AWS Secrets Manager, or if it is no secret write --env %[1]s=VALUE", v.Name)
		}
	}
	return nil
}

// cardsOf gives the cards that a fleet's workers may have, and reports whether those are known.
func cardsOf(fleet farm.Fleet) (cards []gpu.Card, known bool) {
	for _, a := range fleet.Deadline.Shape().Accelerators {
		cards = append(cards, a.Card())
	}
	return cards, fleet.InStack() || len(cards) > 0
}

// guaranteed refuses more than the smallest worker has, since the service matches a step with a fleet and never with a worker.
func guaranteed(shape farm.Shape, r job.Request) error {
	const least = "Deadline Cloud goes by the least that a fleet's workers have, which is"
	switch {
	case r.CPUs > unit.CPUs(shape.MinCPUs)*unit.CPU:
		return refuse.Errorf("a task needs %s, and %s %d; ask for fewer, or give the fleet cpus: %d.. in farm.yaml", r.CPUs.Phrase(), least, shape.MinCPUs, int64((r.CPUs+unit.CPU-1)/unit.CPU))
	case r.Memory > shape.Memory:
		return refuse.Errorf("a task needs %s of memory, and %s %s; ask for less, or raise the fleet's memory in farm.yaml", r.Memory, least, shape.Memory)
	case r.Disk > shape.Disk:
		return refuse.Errorf("a task needs %s of disk, and the fleet's workers have %s; ask for less, or raise the fleet's disk in farm.yaml", r.Disk, shape.Disk)
	}
	return nil
}

// fits refuses a step that the service would not give to the fleet, or might give the wrong card.
func fits(fleet farm.Fleet, step *job.Step) error {
	r, shape := step.Request, fleet.Deadline.Shape()
	if err := guaranteed(shape, r); err != nil && fleet.InStack() {
		return err
	}
	cards, known := cardsOf(fleet)
	if r.GPU.IsZero() || !known {
		return nil
	}
	var models []string
	for _, card := range cards {
		models = append(models, card.Model)
	}
	has := "no GPU"
	if len(cards) > 0 {
		has = fmt.Sprintf("%d × %s", shape.Cards, strings.Join(models, " or "))
	}
	if r.GPU.Cards() > shape.Cards || !slices.ContainsFunc(cards, r.GPU.Accepts) {
		return refuse.Errorf("a task needs %s, and the fleet's workers have %s; change the job, or the fleet's gpu in farm.yaml", r.GPU, has)
	}
	// The number of cards and their memory can choose among the fleets of a queue that exists, and nothing can within one.
	said := gpu.Request{Spec: gpu.Spec{Count: 1, MinMemory: r.GPU.MinMemory, MaxMemory: r.GPU.MaxMemory}, Memory: r.GPU.Memory}
	if slices.ContainsFunc(cards, func(card gpu.Card) bool { return (fleet.InStack() || said.Accepts(card)) && !r.GPU.Accepts(card) }) {
		return refuse.Errorf("a task needs %s, and Deadline Cloud cannot be told which of the fleet's cards to use: %s; allow them all, or use a fleet of one model",
			r.GPU, strings.Join(models, ", "))
	}
	return nil
}

// usualTasks is AWS's default quota of tasks in a job.
const usualTasks = 10_000

// notes name what of a job is let in and not kept to, besides what its template cannot say.
func notes(fleet farm.Fleet, spec *job.Spec) (notes []string) {
	_, known := cardsOf(fleet)
	if !known && slices.ContainsFunc(spec.Steps, func(s job.Step) bool {
		return len(s.Request.GPU.Models) > 0 || s.Request.GPU.Vendor != "" || s.Request.GPU.Units > 0
	}) {
		notes = append(notes, "only the number of cards and their memory are asked for; give the fleet its gpu in farm.yaml to have the model checked")
	}
	if spec.Tasks() > usualTasks {
		notes = append(notes, "Deadline Cloud takes "+unit.Count(usualTasks, "task")+" in a job, unless your account's quotas of tasks per job and per step are raised")
	}
	if rent := spec.Rent; rent.Spot || rent.CUDA != 0 || !rent.By.IsZero() {
		notes = append(notes, "--spot, --cuda and --by have no effect: the fleet sets the market and the driver, and Deadline Cloud the time")
	}
	return notes
}
