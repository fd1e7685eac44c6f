package control

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
)

// Cancel ends a job, or if tasks are given only those. With kill they get no
// grace period. It returns once that is on disk; the tasks may still be stopping.
// A job that is already over stays as it is.
func (c *Controller) Cancel(ctx context.Context, id job.ID, tasks []int, kill bool) error {
	return c.do(ctx, func(s *state) error {
		j, err := s.find(id)
		for i := 0; i < len(tasks) && err == nil; i++ {
			err = j.CheckTask(tasks[i])
		}
		if err != nil || j.State.Final() {
			return err
		}
		for _, task := range tasks {
			j.CancelTask(task, kill)
		}
		if len(tasks) == 0 {
			j.Cancel(kill)
		}
		s.touch(j)
		s.changes.Urgent = true
		return nil
	})
}

// Retry queues a job's unsuccessful tasks again, and returns their number.
func (c *Controller) Retry(ctx context.Context, id job.ID, change job.Change) (tasks int, err error) {
	removal, err := c.removalOf(id)
	if err != nil {
		return 0, err
	}
	removal.RLock()
	defer removal.RUnlock()
	revised, err := c.revise(ctx, id, change)
	if err != nil {
		return 0, err
	}
	err = c.do(ctx, func(s *state) (err error) {
		tasks, err = s.retry(id, revised)
		return err
	})
	return tasks, err
}

func (s *state) retry(id job.ID, revised revision) (int, error) {
	spec := revised.spec
	j, err := s.find(id)
	if err != nil {
		return 0, err
	}
	if err := j.CheckRetry(); err != nil {
		return 0, err
	}
	if err := s.backlogs.check(j, revised.size); err != nil {
		return 0, err
	}
	routed := j.Spec
	if spec != nil {
		routed = spec
	}
	route, err := s.route(routed)
	if err != nil {
		return 0, err
	}
	ended, err := s.endedUpstream(j)
	if err != nil {
		return 0, err
	}
	if at := slices.IndexFunc(ended, func(u ledger.Summary) bool { return u.State != job.Succeeded }); at >= 0 {
		return 0, refuse.Errorf("job %s comes after job %s, which is %s; run `croft retry %[2]s` first", id, ended[at].ID, ended[at].State)
	}
	for _, upstream := range ended {
		j.Upstream(upstream)
	}
	tasks := j.Retry(spec)
	if j.Queue, j.Books.LeftOut = route.Name, revised.leftOut; spec != nil {
		j.Books.FromQueue = revised.fromQueue
		s.changes.Respecified = append(s.changes.Respecified, j)
	}
	s.admit(j, revised.size)
	s.touch(j)
	return tasks, nil
}

// removalOf returns the lock that keeps a retry from reviving a job whose files are being deleted.
// Each owner has their own, since they can make a removal take as long as they like.
func (c *Controller) removalOf(id job.ID) (*sync.RWMutex, error) {
	summary, err := c.store.Summary(id)
	if err != nil {
		return nil, orNotFound(err, id)
	}
	lock, _ := c.removals.LoadOrStore(summary.Owner, new(sync.RWMutex))
	return lock.(*sync.RWMutex), nil
}

// Remove deletes a finished job, with its logs and the checkpoint folders that croft chose.
// The files go first, so that a crash leaves nothing that no job refers to.
func (c *Controller) Remove(ctx context.Context, id job.ID) error {
	removal, err := c.removalOf(id)
	if err != nil {
		return err
	}
	removal.Lock()
	defer removal.Unlock()
	summary, err := c.store.Summary(id)
	if err != nil {
		return orNotFound(err, id)
	}
	if !summary.State.Final() {
		return refuse.Errorf("job %s is %s; `croft cancel %[1]s` it first", id, summary.State)
	}
	allocations, err := c.store.Allocations(id, 0)
	if err != nil {
		return err
	}
	refs := map[string][]backend.Ref{}
	for _, a := range allocations {
		refs[a.Backend] = append(refs[a.Backend], backend.RefOf(a))
	}
	for name, b := range c.backends {
		if len(refs[name]) == 0 {
			continue
		}
		if err := b.Remove(ctx, id, refs[name]); err != nil {
			return fmt.Errorf("removing the files of job %s: %w", id, err)
		}
	}
	return c.do(context.WithoutCancel(ctx), func(s *state) error {
		s.changes.Removed, s.changes.Urgent = append(s.changes.Removed, id), true
		return nil
	})
}

// Farm returns the farm in force.
func (c *Controller) Farm(ctx context.Context) (config farm.Farm, err error) {
	err = c.look(ctx, func(s *state) { config = s.farm })
	return config, err
}

// Apply replaces the farm, and returns the differences. Running tasks carry on.
func (c *Controller) Apply(ctx context.Context, next farm.Farm) (differences []string, err error) {
	if err := next.Validate(); err != nil {
		return nil, refuse.Wrap(err)
	}
	if err := errors.Join(checkTemplates(next), checkPeople(ctx, next)); err != nil {
		return nil, err
	}
	fleets, err := c.newFleets(next)
	if err != nil {
		return nil, err
	}
	if failed, err := describe(ctx, fleets); err != nil {
		return nil, fmt.Errorf("fleet %q: %w", failed.Name, err)
	}
	err = c.do(ctx, func(s *state) error {
		differences = farm.Diff(s.farm, next)
		return s.apply(next, fleets)
	})
	if err == nil {
		if signal(c.applied); c.renter != nil {
			c.renter.Resume()
		}
	}
	return differences, err
}

func (s *state) apply(next farm.Farm, fleets []*fleet) error {
	ids := slices.Sorted(maps.Keys(s.jobs))
	for _, id := range ids {
		if _, err := next.RouteOf(s.jobs[id].Spec); err != nil {
			return refuse.Errorf("job %s is %s and would have nowhere to run, so let it finish or cancel it first: %w", id, s.jobs[id].State, err)
		}
	}
	var altered []string
	for i, f := range fleets {
		if old := s.fleet(f.Name); old == nil || old.implicit || !reflect.DeepEqual(old.Fleet, f.Fleet) {
			altered = append(altered, f.Name)
		} else if fleets[i] = old; old.far() && !old.survey.Fixed {
			s.survey(old)
		}
	}
	if old := s.fleet(farm.Implicit().Name); old != nil && old.implicit && !slices.Contains(altered, old.Name) {
		fleets = append(fleets, old)
	}
	s.farm, s.fleets, s.changes.Farm, s.replan = next, fleets, &next, true
	for _, id := range ids {
		s.reroute(s.jobs[id], altered)
	}
	return nil
}

// reroute fits a job to a new farm. What it runs where it may no longer go ends at its next task boundary.
func (s *state) reroute(j *ledger.Job, altered []string) {
	route, refusals := s.routeOf(j), len(j.Books.LeftOut)
	maps.DeleteFunc(j.Books.LeftOut, func(name, _ string) bool { return slices.Contains(altered, name) })
	changed := j.Queue != route.Name || len(j.Books.LeftOut) < refusals
	j.Queue = route.Name
	for _, a := range j.Allocations {
		if j.QueueOf(a) != j.Queue || !slices.Contains(route.Fleets, a.Fleet) || a.Step != ledger.WholeJob && s.fleet(a.Fleet).outgrown(j, a) {
			a.Retire()
			changed = true
		}
	}
	if s.index(j); changed {
		s.touch(j)
	}
}

// outgrown reports whether an allocation's worker has left the fleet, or no longer meets its needs.
func (f *fleet) outgrown(j *ledger.Job, a *ledger.Allocation) bool {
	gone := a.Distance == ledger.Remote && !f.undescribed && !slices.ContainsFunc(f.survey.Workers, func(w backend.Worker) bool { return w.Name == a.Placement.Node })
	return gone || f.unsuited(&j.Spec.Steps[a.Step], a.Placement.Node)
}
