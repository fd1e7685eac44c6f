package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/schedule"
	"github.com/croft/croft/internal/store"
)

// rerankEvery is how often several people's standings are looked at while nothing else happens.
const rerankEvery = 30 * time.Second

func capsOf(queue farm.Queue, owner ledger.Owner) farm.Caps {
	return queue.PerPerson.For(int(owner), func() string { return account.Name(owner) })
}

func personIn(queue farm.Queue, owner ledger.Owner) schedule.Person {
	return schedule.Person{Account: schedule.Account{Owner: owner, Queue: queue.Name}, Pooled: queue.FairShare.Off, MaxGPUs: capsOf(queue, owner).GPUs}
}

func (s *state) personOf(j *ledger.Job) schedule.Person {
	return personIn(s.farm.Queue(j.Queue), j.Owner)
}

// weigh says what an allocation counts for, and against whom.
func (s *state) weigh(holder *schedule.Holder, h *held) {
	cards, cpus := h.job.Holds(h.Allocation)
	if h.Step == ledger.WholeJob { // it keeps what its engine may yet take
		cards = max(cards, float64(min(h.Workers, h.Lent.Len()+len(h.Running))*widest(h.job.Spec)))
	} else {
		step := &h.job.Spec.Steps[h.Step]
		holder.Dear = h.Distance == ledger.Engine || len(step.Environments) > 0
	}
	holder.Person, holder.GPUs, holder.Weight = personIn(s.farm.Queue(h.job.QueueOf(h.Allocation)), h.Owner), cards, schedule.Weight(cards, cpus)
}

// widest is the most cards that any of a job's tasks needs.
func widest(spec *job.Spec) (cards int) {
	for _, step := range spec.Steps {
		cards = max(cards, step.Request.GPU.Cards())
	}
	return cards
}

// workersFor returns the Workers of a new allocation, and whether its owner's cap has room for it.
func (s *state) workersFor(j *ledger.Job, f *fleet) (workers int, allowed bool) {
	if !f.backend.Traits().WholeJobs || widest(j.Spec) == 0 {
		return 0, true
	}
	spare, capped := s.snapshot().Spare(s.personOf(j))
	if !capped {
		return 0, true
	}
	workers = min(int(spare)/widest(j.Spec), cmp.Or(j.Spec.MaxParallel, j.Tasks.Total))
	return workers, workers > 0
}

// account records uses that have ended. They are committed with what ended them.
func (s *state) account(uses ...ledger.Use) {
	for _, u := range uses {
		who := schedule.Account{Owner: u.Owner, Queue: u.Queue}
		s.recent[who] = s.recent[who].With(u, s.farm.Queue(u.Queue).FairShare.Fading())
		s.changes.Uses = append(s.changes.Uses, u)
		s.changes.RecentUse = append(slices.DeleteFunc(s.changes.RecentUse, func(r store.RecentUse) bool { return r.Account == who }), store.RecentUse{Account: who, Recent: s.recent[who]})
	}
}

// ended records attempts of an allocation.
func (s *state) ended(h *held, attempts ...ledger.Attempt) {
	s.changes.Attempts = append(s.changes.Attempts, attempts...)
	for i := 0; i < len(attempts) && h.Step == ledger.WholeJob; i++ {
		if attempts[i].Seen() {
			s.account(h.job.UseOf(h.Allocation, &attempts[i], s.now))
		}
	}
}

// openUses are those that have not ended, up to now.
func (s *state) openUses() (uses []ledger.Use) {
	for _, h := range s.held {
		uses = append(uses, h.job.Uses(h.Allocation, s.now)...)
	}
	return uses
}

// recentUse is each account's, up to now.
func (s *state) recentUse() map[schedule.Account]float64 {
	hours := make(map[schedule.Account]float64, len(s.recent))
	for who, recent := range s.recent {
		hours[who] = recent.On(s.now, s.farm.Queue(who.Queue).FairShare.Fading())
	}
	for _, u := range s.openUses() {
		hours[schedule.Account{Owner: u.Owner, Queue: u.Queue}] += schedule.Recent{}.With(u, s.farm.Queue(u.Queue).FairShare.Fading()).Hours
	}
	return hours
}

// people gathers what fair share needs.
func (s *state) people() schedule.People {
	people := schedule.People{Used: map[schedule.Party]float64{}, Name: account.Name}
	for who, hours := range s.recentUse() {
		people.Used[schedule.Person{Account: who, Pooled: s.farm.Queue(who.Queue).FairShare.Off}.Party()] += hours
	}
	return people
}

// checkCaps refuses a job with a task that its owner could never be allowed to start.
func checkCaps(ctx context.Context, spec *job.Spec, queue farm.Queue, fleets []candidate) error {
	owner, _ := backend.OwnerOf(ctx)
	caps := capsOf(queue, owner)
	if caps.Budget != nil && caps.Budget.USD == 0 && !slices.ContainsFunc(fleets, func(f candidate) bool { return !f.rents() }) {
		return refuse.Errorf("%w: only a rented machine could hold it, and %s has a cap of %s in queue %s; choose another --queue, or have an administrator raise per_person in farm.yaml",
			errNeverFits, account.Name(owner), caps.Budget, queue.Name)
	}
	for _, step := range spec.Steps {
		if why := beyondCap(step.Request, caps.GPUs, queue.Name, owner); why != "" {
			if len(spec.Steps) > 1 {
				why = fmt.Sprintf("step %q: %s", step.Name, why)
			}
			return refuse.Errorf("%w: %s; ask for less, choose another --queue, or have an administrator raise per_person in farm.yaml", errNeverFits, why)
		}
	}
	return nil
}

func beyondCap(r job.Request, most *int, queue string, owner ledger.Owner) string {
	if most == nil || r.GPU.Cards() <= *most {
		return ""
	}
	return fmt.Sprintf("it needs %s, and %s has a cap of %s in queue %s", r.GPU, account.Name(owner), schedule.GPUs(float64(*most)), queue)
}

// checkPeople refuses a farm that has an override for nobody, since a misspelt name would silently get the default.
func checkPeople(ctx context.Context, f farm.Farm) error {
	var errs []error
	for _, queue := range f.Queues {
		for _, name := range slices.Sorted(maps.Keys(queue.PerPerson.Overrides)) {
			if _, err := strconv.ParseUint(name, 10, 32); err == nil {
				continue
			}
			if _, err := account.Find(ctx, name); refuse.Is(err) {
				errs = append(errs, refuse.Errorf("queue %q: per_person: %w; correct or remove its override", queue.Name, err))
			}
		}
	}
	return errors.Join(errs...)
}
