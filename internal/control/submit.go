package control

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/team"
	"github.com/croft/croft/internal/store"
)

// Submission is a request to run a job.
type Submission struct {
	Owner ledger.Owner
	// Role decides whose jobs a name in After may mean.
	Role team.Role
	// Token makes it safe to repeat: the same owner and token give the same job.
	Token string
	Spec  job.Spec
	// DryRun only checks that the job would be accepted.
	DryRun bool
	// CanTravel asks for ErrNotPortable where that applies. Without it, such a job keeps to the fleets that see its files.
	CanTravel bool

	webhook job.Webhook
}

// Submit returns once the job is on disk.
func (c *Controller) Submit(ctx context.Context, sub Submission) (summary ledger.Summary, err error) {
	admitted, err := c.accept(ctx, &sub)
	if err != nil {
		return summary, err
	}
	err = c.do(ctx, func(s *state) (err error) {
		summary, err = s.submit(sub, admitted)
		return err
	})
	return summary, err
}

// accept does the part of a submission that may take time, outside the loop.
func (c *Controller) accept(ctx context.Context, sub *Submission) (admission, error) {
	if err := sub.Spec.Validate(); err != nil {
		return admission{}, refuse.Wrap(err)
	}
	if err := sub.hideWebhook(); err != nil {
		return admission{}, err
	}
	if err := c.Secrets().Admit(sub.Owner, &sub.Spec.Context); err != nil {
		return admission{}, err
	}
	if err := c.resolveAfter(sub); err != nil {
		return admission{}, err
	}
	ctx = backend.For(ctx, sub.Owner)
	admitted, err := c.prepare(ctx, &sub.Spec, sub.CanTravel)
	if err != nil {
		return admitted, err
	}
	return admitted, c.chart(ctx, sub, admitted)
}

// resolveAfter fixes names to ids now, so that a later job of the same name changes nothing.
func (c *Controller) resolveAfter(sub *Submission) error {
	spec, caller := &sub.Spec, team.Caller{Owner: sub.Owner, Role: sub.Role}
	after := make([]string, len(spec.After))
	for i, name := range spec.After {
		id, _, err := c.Resolve(caller, name)
		if refuse.Is(err) {
			return refuse.Errorf("--after: %s", err.Error())
		} else if err != nil {
			return err
		}
		after[i] = id.String()
	}
	slices.Sort(after)
	spec.After = slices.Compact(after)
	return nil
}

func (s *state) submit(sub Submission, admitted admission) (ledger.Summary, error) {
	if earlier, err := s.submitted(sub.Owner, sub.Token); earlier != nil || err != nil {
		return summaryOf(earlier), err
	}
	j, err := s.draft(sub, admitted)
	if err != nil {
		return ledger.Summary{}, err
	}
	if err := s.backlogs.check(j, admitted.size); err != nil {
		return ledger.Summary{}, err
	}
	if sub.DryRun {
		j.Settle(s.now)
		j.ID = 0
		return j.Summary, nil
	}
	s.lastJob++
	s.admit(j, admitted.size)
	s.touch(j)
	s.changes.Submissions = append(s.changes.Submissions, store.Submission{Job: j, Token: sub.Token, Context: sub.Spec.Context, Webhook: sub.webhook})
	return j.Summary, nil
}

// draft opens the books of what would be the next job.
func (s *state) draft(sub Submission, admitted admission) (*ledger.Job, error) {
	route, err := s.route(&sub.Spec)
	if err != nil {
		return nil, err
	}
	var after []job.ID
	for _, text := range sub.Spec.After {
		id, _ := parseID(text)
		after = append(after, id)
	}
	j := ledger.New(s.lastJob+1, sub.Owner, sub.Spec, after, s.now)
	j.Queue, j.Books.FromQueue, j.Books.LeftOut = route.Name, admitted.fromQueue, admitted.leftOut
	ended, err := s.endedUpstream(j)
	for _, upstream := range ended {
		j.Upstream(upstream)
	}
	return j, err
}

func summaryOf(j *ledger.Job) ledger.Summary {
	if j == nil {
		return ledger.Summary{}
	}
	return j.Summary
}

// submitted returns the job that a token has already made, if any.
func (s *state) submitted(owner ledger.Owner, token string) (*ledger.Job, error) {
	if token == "" {
		return nil, nil
	}
	for _, sub := range s.changes.Submissions {
		if sub.Token == token && sub.Job.Owner == owner {
			return sub.Job, nil
		}
	}
	id, err := s.store.Submitted(owner, token)
	if id == 0 || err != nil {
		return nil, err
	}
	return s.find(id)
}

// endedUpstream returns those of the jobs that j waits for which are already over.
func (s *state) endedUpstream(j *ledger.Job) ([]ledger.Summary, error) {
	var ended []ledger.Summary
	for _, id := range j.Books.WaitingOn {
		upstream, err := s.find(id)
		if refuse.Is(err) {
			return nil, refuse.Errorf("it comes after job %s, which has been removed; submit it again without that", id)
		} else if err != nil {
			return nil, err
		}
		if upstream.State.Final() {
			ended = append(ended, upstream.Summary)
		}
	}
	return ended, nil
}

// Resolve finds a job by its id, or by its name the caller's newest. An admin who has none of that name gets anyone's.
func (c *Controller) Resolve(caller team.Caller, name string) (job.ID, ledger.Owner, error) {
	if id, ok := parseID(name); ok {
		owner, err := c.store.Owner(id)
		return id, owner, orNotFound(err, id)
	}
	among := &caller.Owner
	id, owner, err := c.store.Named(name, among)
	if errors.Is(err, store.ErrNotFound) && caller.Role.AtLeast(team.Admin) {
		among = nil
		id, owner, err = c.store.Named(name, among)
	}
	if !errors.Is(err, store.ErrNotFound) {
		return id, owner, err
	}
	if id, _, err := c.store.Named(name, nil); err == nil {
		return 0, 0, refuse.Errorf("%w %q of yours; a colleague's goes by its id, which is %s", ErrNotFound, name, id)
	}
	names, err := c.store.RecentNames(among)
	return 0, 0, errors.Join(notFound(strconv.Quote(name), refuse.Nearest(name, names)), err)
}

func parseID(text string) (job.ID, bool) {
	id, err := strconv.ParseUint(text, 10, 63)
	return job.ID(id), err == nil
}

// ErrNotFound is inside the refusal of a job that does not exist.
var ErrNotFound = errors.New("there is no job")

func notFound(name, near string) error {
	if near != "" {
		return refuse.Errorf("%w %s; did you mean %q?", ErrNotFound, name, near)
	}
	return refuse.Errorf("%w %s; `croft ls` lists them", ErrNotFound, name)
}

func orNotFound(err error, id job.ID) error {
	if errors.Is(err, store.ErrNotFound) {
		return notFound(id.String(), "")
	}
	return err
}
