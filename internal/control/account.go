package control

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/report"
	"github.com/croft/croft/internal/core/schedule"
	"github.com/croft/croft/internal/rental"
)

// Account reports what has been used and spent, work that is still running included.
func (c *Controller) Account(ctx context.Context, q report.Query) (report.Report, error) {
	if err := q.Validate(time.Now()); err != nil {
		return report.Report{}, err
	}
	records := report.Records{Name: account.Name}
	if c.renter != nil {
		records.Spends = c.renter.Spends()
	}
	var now time.Time
	var known map[report.Key][]string
	if err := c.look(ctx, func(s *state) { now, records.Uses, known = s.now.Round(0), s.openUses(), s.names() }); err != nil {
		return report.Report{}, err
	}
	open := map[ledger.UseID]bool{}
	for _, u := range records.Uses {
		open[u.UseID] = true
	}
	pages, endedSince := [][]ledger.Use{records.Uses}, func(u ledger.Use) bool { return open[u.UseID] || u.To.After(now) }
	err := c.store.Uses(q.Since, q.Until, func(page []ledger.Use) error {
		pages = append(pages, slices.DeleteFunc(page, endedSince))
		return ctx.Err()
	})
	if err != nil {
		return report.Report{}, err
	}
	records.Uses = slices.Concat(pages...)
	r := report.Build(q, records, now)
	if len(r.Queues) == 0 {
		err = c.checkFilters(ctx, q, known)
	}
	return r, err
}

// names lists the fleets of the farm, and the queues that it has or has used.
func (s *state) names() map[report.Key][]string {
	names := map[report.Key][]string{}
	for _, q := range s.farm.Queues {
		names[report.Queue] = append(names[report.Queue], q.Name)
	}
	for _, f := range s.fleets {
		names[report.Fleet] = append(names[report.Fleet], f.Name)
	}
	for who := range s.recent {
		names[report.Queue] = append(names[report.Queue], who.Queue)
	}
	return names
}

// checkFilters tells a misspelt name from one that has had no use.
func (c *Controller) checkFilters(ctx context.Context, q report.Query, known map[report.Key][]string) error {
	if q.Queue != "" && !slices.Contains(known[report.Queue], q.Queue) {
		return refuse.Errorf("the farm has no queue %.64q%s", q.Queue, refuse.Hint(q.Queue, slices.Compact(slices.Sorted(slices.Values(known[report.Queue])))))
	}
	if q.Fleet != "" && !slices.Contains(known[report.Fleet], q.Fleet) {
		return refuse.Errorf("the farm has no fleet %.64q, and none of that name was used in that time%s", q.Fleet, refuse.Hint(q.Fleet, known[report.Fleet]))
	}
	if q.User != "" {
		if _, err := account.Find(ctx, q.User); refuse.Is(err) {
			return err
		}
	}
	return nil
}

// Person is how someone stands.
type Person struct {
	User  string       `json:"user"`
	Owner ledger.Owner `json:"uid"`
	// Recent is their use as fair share counts it, and GPUs what they hold or have asked an engine for.
	Recent float64       `json:"recent_gpu_hours"`
	GPUs   float64       `json:"gpus"`
	Queues []PersonQueue `json:"queues"`

	weight float64
}

// PersonQueue is how someone stands in one queue.
type PersonQueue struct {
	Queue        string  `json:"queue"`
	GPUs         float64 `json:"gpus"`
	MaxGPUs      *int    `json:"max_gpus"`
	RunningTasks int     `json:"running_tasks"`
	QueuedTasks  int     `json:"queued_tasks"`
	// Spending is nil for someone who has neither spent nor a cap on that.
	Spending *rental.Spending `json:"spending,omitempty"`
}

// faded is the recent use, a second of a card, below which someone with no work is no longer shown.
const faded = 1.0 / 3600

// standings lists, in fair share's order, those who have work or have had some lately. They have no names yet.
func (s *state) standings(rented rental.Report) []Person {
	people, queues := map[ledger.Owner]*Person{}, map[schedule.Account]*PersonQueue{}
	enter := func(who schedule.Account) (*Person, *PersonQueue) {
		if people[who.Owner] == nil {
			people[who.Owner] = &Person{Owner: who.Owner}
		}
		if queues[who] == nil {
			caps := capsOf(s.farm.Queue(who.Queue), who.Owner)
			queues[who] = &PersonQueue{Queue: who.Queue, MaxGPUs: caps.GPUs, Spending: rented.Of(rent.Payer{Queue: who.Queue, Owner: who.Owner}, caps.Budget)}
		}
		return people[who.Owner], queues[who]
	}
	for _, j := range s.jobs {
		_, q := enter(schedule.Account{Owner: j.Owner, Queue: j.Queue})
		q.RunningTasks, q.QueuedTasks = q.RunningTasks+j.Tasks.Running, q.QueuedTasks+j.Tasks.Queued
	}
	for _, h := range s.held {
		var holder schedule.Holder
		s.weigh(&holder, h)
		p, q := enter(holder.Account)
		if p.GPUs, q.GPUs = p.GPUs+holder.GPUs, q.GPUs+holder.GPUs; !holder.Pooled {
			p.weight += holder.Weight
		}
	}
	for who, periods := range rented.People {
		if month := periods[farm.Month]; month.Spent+month.Reserved > 0 {
			enter(schedule.Account{Owner: who.Owner, Queue: who.Queue})
		}
	}
	for who, hours := range s.recentUse() {
		if hours < faded && queues[who] == nil {
			continue
		}
		if p, _ := enter(who); !s.farm.Queue(who.Queue).FairShare.Off {
			p.Recent += hours
		}
	}
	for _, who := range slices.SortedFunc(maps.Keys(queues), func(a, b schedule.Account) int { return cmp.Compare(a.Queue, b.Queue) }) {
		people[who.Owner].Queues = append(people[who.Owner].Queues, *queues[who])
	}
	ranked := make([]Person, 0, len(people))
	for _, p := range people {
		ranked = append(ranked, *p)
	}
	slices.SortFunc(ranked, func(a, b Person) int {
		return cmp.Or(cmp.Compare(schedule.Standing(a.Recent, a.weight), schedule.Standing(b.Recent, b.weight)), cmp.Compare(a.Owner, b.Owner))
	})
	return ranked
}
