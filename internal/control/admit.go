package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

const (
	// firstLookTime is how long a submission waits to hear from machines that may show it can never run.
	firstLookTime = 5 * time.Second
	// admitTime is how long a fleet has to refuse a job. Silence lets the job in.
	admitTime = 15 * time.Second
)

var (
	// ErrNotPortable asks a submitter who can do so to attach the job's files, and submit it again.
	ErrNotPortable = errors.New("the job may run on a machine that does not see its files, and has not brought them")
	errNeverFits   = errors.New("this job can never run")
)

// admission is what a job is given on being accepted.
type admission struct {
	// fromQueue counts the environments of each step that are its queue's.
	fromQueue int
	leftOut   map[string]string
	// size is what it adds to its owner's backlog.
	size unit.Bytes
}

// candidate is a fleet as it can be used outside the loop.
type candidate struct {
	*fleet
	isFar bool
}

// prepare gives a valid job what its queue adds to it, and refuses it if it could never run there.
func (c *Controller) prepare(ctx context.Context, spec *job.Spec, canTravel bool) (admission, error) {
	judged := *spec
	judged.Portable = spec.Portable || canTravel
	queue, fleets, err := c.candidates(ctx, &judged)
	if err != nil {
		return admission{}, err
	}
	if err := checkCaps(ctx, spec, queue, fleets); err != nil {
		return admission{}, err
	}
	if err := furnish(spec, queue); err != nil {
		return admission{}, refuse.Errorf("queue %q: %w", queue.Name, err)
	}
	judged.Steps, judged.Queue = spec.Steps, queue.Name
	admitted, refusals := admission{fromQueue: len(queue.Environments)}, askAll(ctx, fleets, &judged)
	travels := false
	owner, _ := backend.OwnerOf(ctx) // without one, backends refuse
	admitted.size = sizeOf(owner, *spec)
	for i, f := range fleets {
		if why := f.unrentableBy(owner, queue); why != "" {
			refusals[i] = refuse.Errorf("%s", why)
		}
		if refusals[i] == nil {
			travels = travels || !f.SeesFiles()
			continue
		}
		if admitted.leftOut == nil {
			admitted.leftOut = map[string]string{}
		}
		if admitted.leftOut[f.Name] = refusals[i].Error(); len(fleets) > 1 {
			refusals[i] = fmt.Errorf("fleet %s: %w", f.Name, refusals[i])
		}
	}
	if len(admitted.leftOut) == len(fleets) {
		return admitted, errors.Join(refusals...)
	}
	if len(admitted.leftOut) > 0 { // some step may have had no other
		_, _, err = c.judge(ctx, &judged, admitted.leftOut)
	}
	if err == nil && travels && !spec.Portable {
		err = ErrNotPortable
	}
	return admitted, err
}

// askAll returns each fleet's refusal of a job, or nil.
func askAll(ctx context.Context, fleets []candidate, spec *job.Spec) []error {
	refusals := make([]error, len(fleets))
	var asking sync.WaitGroup
	for i, f := range fleets {
		if !f.isFar {
			refusals[i] = f.backend.Admit(ctx, f.Fleet, spec)
			continue
		}
		asking.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, admitTime)
			defer cancel()
			if err := f.backend.Admit(ctx, f.Fleet, spec); refuse.Is(err) {
				refusals[i] = err
			}
		})
	}
	asking.Wait()
	return refusals
}

// candidates returns a job's queue and the fleets that could run some of it. It refuses one with a step that none could.
func (c *Controller) candidates(ctx context.Context, spec *job.Spec) (farm.Queue, []candidate, error) {
	queue, fleets, verdict := c.judge(ctx, spec, nil)
	never := errors.Is(verdict, errNeverFits)
	if never && wantsCards(spec) { // the cards may never have been read, or may have changed since
		if err := c.refreshSome(ctx, time.Second, func(f *fleet) bool { return !f.far() }); err != nil {
			return queue, nil, err
		}
	} else if !never && !slices.ContainsFunc(fleets, func(f candidate) bool { return f.isFar }) {
		return queue, fleets, verdict
	}
	brief, cancel := context.WithTimeout(ctx, firstLookTime)
	defer cancel()
	_ = c.refreshSome(brief, time.Second, func(f *fleet) bool { // or else what is known must do
		return f.far() && !f.engine() && slices.Contains(queue.Fleets, f.Name) && (never || f.surveyed.IsZero() || f.unheard(ctx))
	})
	return c.judge(ctx, spec, nil)
}

func (c *Controller) judge(ctx context.Context, spec *job.Spec, leftOut map[string]string) (queue farm.Queue, fleets []candidate, verdict error) {
	err := c.look(ctx, func(s *state) {
		if queue, verdict = s.route(spec); verdict == nil {
			fleets, verdict = s.fleetsFor(spec, leftOut, queue)
		}
	})
	return queue, fleets, cmp.Or(err, verdict)
}

// fleetsFor returns the fleets of a route that some step fits, or else explains a step that fits none.
func (s *state) fleetsFor(spec *job.Spec, leftOut map[string]string, route farm.Queue) ([]candidate, error) {
	var usable []candidate
	for i := range spec.Steps {
		step := &spec.Steps[i]
		able, whys := s.able(spec, leftOut, step, step.Request, route.Fleets)
		for _, f := range able {
			if c := (candidate{f, f.far()}); !slices.Contains(usable, c) {
				usable = append(usable, c)
			}
		}
		if len(able) > 0 {
			continue
		}
		which, gap := "", " "
		if len(spec.Steps) > 1 {
			which = fmt.Sprintf(" step %q:", step.Name)
		}
		if len(whys) > 1 {
			gap = "\n  "
		}
		return nil, refuse.Errorf("%w:%s%s%s", errNeverFits, which, gap, strings.Join(whys, gap))
	}
	return usable, nil
}
