package slurm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backend/remote"
	"github.com/croft/croft/internal/backend/ssh"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/home"
)

// needs is on the PATH of a login node, perhaps only after its login scripts.
const needs = "sbatch"

// Backend serves every Slurm fleet: through a Cluster of its own, or through one in an agent on the fleet's host.
type Backend struct {
	home    home.Home
	logins  *ssh.Logins
	environ []string

	mu       sync.Mutex
	slurm    *client
	clusters map[string]*Cluster
}

var (
	_ backend.Backend   = (*Backend)(nil)
	_ backend.Previewer = (*Backend)(nil)
	_ backend.Examiner  = (*Backend)(nil)
)

// login is a Cluster, or the link to one.
type login interface {
	backend.Previewer
	backend.Foreseer
	backend.Examiner
	Admit(ctx context.Context, fleet farm.Fleet, spec *job.Spec) error
	Start(ctx context.Context, launch backend.Launch) error
	Send(ctx context.Context, ref backend.Ref, orders []lease.Order) error
	Watch(ctx context.Context, ref backend.Ref, cursor int64) (backend.Report, error)
	Logs(ctx context.Context, ref backend.Ref, r backend.LogRange, each func(lease.Output) error) error
	Release(ctx context.Context, ref backend.Ref) error
	Remove(ctx context.Context, id job.ID, refs []backend.Ref) error
}

// NewBackend runs nothing yet. environ leads to Slurm's commands on this machine.
func NewBackend(h home.Home, logins *ssh.Logins, environ []string) *Backend {
	return &Backend{home: h, logins: logins, environ: environ, clusters: map[string]*Cluster{}}
}

// Close ends what it is doing. Slurm's jobs carry on.
func (b *Backend) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range b.clusters {
		c.close()
	}
	if b.slurm != nil {
		b.slurm.close()
	}
}

// handle has a target as the server's own account reaches it, and the workdir as the farm has it, which a guest fills in for itself.
type handle struct {
	ssh.Target
	Written string `json:"written_workdir,omitempty"`
}

func (b *Backend) targetOf(fleet farm.Fleet) ssh.Target {
	return b.filled(ssh.TargetOf(fleet, fleet.Host))
}

// filled gives a target with no host its workdir in full, since a later server may have other variables.
func (b *Backend) filled(t ssh.Target) ssh.Target {
	if t.Host != "" {
		return t
	}
	if rest, ok := strings.CutPrefix(t.Workdir, "~"); ok && (rest == "" || rest[0] == '/') {
		t.Workdir = "${HOME}" + rest
	}
	unset := false
	t.Workdir = os.Expand(t.Workdir, func(name string) string {
		for _, entry := range b.environ {
			if value, ok := strings.CutPrefix(entry, name+"="); ok && value != "" {
				return value
			}
		}
		unset = unset || job.Identifier(name)
		return "$" + name
	})
	if unset {
		t.Workdir = "unset:" + t.Workdir
	}
	return t
}

func (b *Backend) reach(t ssh.Target) (login, error) {
	if t.Host != "" {
		return b.logins.Link(t, farm.Slurm, needs)
	}
	root := b.home.Dir
	if t.Workdir != "" {
		if !filepath.IsAbs(t.Workdir) {
			return nil, refuse.Errorf("the fleet's workdir %.200q is not absolute, or has a variable that croft's server lacks; write it out in farm.yaml", strings.TrimPrefix(t.Workdir, "unset:"))
		}
		id, err := b.home.ID()
		if err != nil {
			return nil, err
		}
		root = filepath.Join(t.Workdir, id)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.slurm == nil {
		b.slurm = newClient(b.environ)
	}
	if b.clusters[root] == nil {
		b.clusters[root] = newCluster(root, b.slurm)
	}
	return b.clusters[root], nil
}

// with calls f with an allocation's login node.
func (b *Backend) with(ref backend.Ref, f func(login) error) error {
	var h handle
	if err := json.Unmarshal(ref.Handle, &h); err != nil {
		return fmt.Errorf("reading the handle of allocation %d: %w", ref.ID, err)
	}
	if b.logins.Guest != "" {
		h.Workdir = h.Written
		h.Target = b.filled(h.Target)
	}
	l, err := b.reach(h.Target)
	if err != nil {
		return err
	}
	return f(l)
}

// Traits implements backend.Backend.
func (*Backend) Traits() backend.Traits { return backend.Traits{} }

// Survey implements backend.Backend. It asks nobody, so work can be queued for a cluster that is down.
func (*Backend) Survey(_ context.Context, fleet farm.Fleet, _ time.Time) (backend.Survey, error) {
	return surveyOf(fleet), nil
}

// Admit implements backend.Backend. A login node that does not answer refuses nothing.
func (b *Backend) Admit(ctx context.Context, fleet farm.Fleet, spec *job.Spec) error {
	l, err := b.reach(b.targetOf(fleet))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*admitTime)
	defer cancel()
	// A guest who is not let in would only hold slots that others could use.
	if err := l.Admit(ctx, fleet, spec); refuse.Is(err) || b.logins.Guest != "" && errors.Is(err, remote.ErrHeld) {
		return refuse.Wrap(err)
	}
	return nil
}

// Name implements backend.Backend.
func (b *Backend) Name(fleet farm.Fleet, _ string) (string, json.RawMessage) {
	data, _ := json.Marshal(handle{b.targetOf(fleet), fleet.Workdir}) // plain strings cannot fail
	return backend.NewKey(), data
}

// Preview implements backend.Previewer.
func (b *Backend) Preview(ctx context.Context, launch backend.Launch) (string, error) {
	l, err := b.reach(b.targetOf(launch.Fleet))
	if err != nil {
		return "", err
	}
	return l.Preview(ctx, launch)
}

// Examine implements backend.Examiner.
func (b *Backend) Examine(ctx context.Context, fleet farm.Fleet) []backend.Finding {
	t := b.targetOf(fleet)
	if t.Host != "" {
		return b.logins.Examine(ctx, fleet, t, farm.Slurm, needs)
	}
	l, err := b.reach(t)
	if err != nil {
		return []backend.Finding{{Subject: "workdir", Fault: true, Message: err.Error()}}
	}
	return l.Examine(ctx, fleet)
}

// Start implements backend.Backend.
func (b *Backend) Start(ctx context.Context, launch backend.Launch) error {
	return b.with(launch.Ref, func(l login) error { return l.Start(ctx, launch) })
}

// Send implements backend.Backend.
func (b *Backend) Send(ctx context.Context, ref backend.Ref, orders []lease.Order) error {
	return b.with(ref, func(l login) error { return l.Send(ctx, ref, orders) })
}

// Watch implements backend.Backend.
func (b *Backend) Watch(ctx context.Context, ref backend.Ref, cursor int64) (report backend.Report, err error) {
	err = b.with(ref, func(l login) (err error) {
		report, err = l.Watch(ctx, ref, cursor)
		return err
	})
	return report, err
}

// Logs implements backend.Backend.
func (b *Backend) Logs(ctx context.Context, ref backend.Ref, r backend.LogRange, each func(lease.Output) error) error {
	return b.with(ref, func(l login) error { return l.Logs(ctx, ref, r, each) })
}

// Release implements backend.Backend.
func (b *Backend) Release(ctx context.Context, ref backend.Ref) error {
	return b.with(ref, func(l login) error { return l.Release(ctx, ref) })
}

// Remove implements backend.Backend.
func (b *Backend) Remove(ctx context.Context, id job.ID, refs []backend.Ref) error {
	byLogin := map[string][]backend.Ref{}
	for _, ref := range refs {
		byLogin[string(ref.Handle)] = append(byLogin[string(ref.Handle)], ref)
	}
	var errs []error
	for _, refs := range byLogin {
		errs = append(errs, b.with(refs[0], func(l login) error { return l.Remove(ctx, id, refs) }))
	}
	return errors.Join(errs...)
}
