// Package kubernetes runs each allocation as a Job in the user's image. The pod
// only waits: once it runs, the server copies croft in through exec, and works
// there as it does on an SSH host. So a manifest holds no command or variable
// of a job's, and rights in one namespace are enough.
package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backend/kubernetes/cluster"
	"github.com/croft/croft/internal/backend/remote"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/home"
)

// defaultSlots is the most Jobs at once of a fleet that gives no max_workers.
const defaultSlots = 20

// Backend serves all Kubernetes fleets.
type Backend struct {
	// Guest is set, before use, in the deputy of an account on a shared server.
	Guest bool

	home      home.Home
	following sync.WaitGroup

	mu          sync.Mutex
	namespaces  map[string]*namespace
	allocations map[string]*allocation
}

var (
	_ backend.Backend   = (*Backend)(nil)
	_ backend.Previewer = (*Backend)(nil)
	_ backend.Examiner  = (*Backend)(nil)
)

// namespace is shared by the allocations in it. It is followed only while there are some.
type namespace struct {
	client *cluster.Client
	pods   *cluster.Follower[pod]
	jobs   *cluster.Follower[batchJob]
	users  int
	stop   context.CancelFunc
}

// NewBackend reads and calls nothing yet.
func NewBackend(h home.Home) *Backend {
	return &Backend{home: h, namespaces: map[string]*namespace{}, allocations: map[string]*allocation{}}
}

// Close ends its connections. Tasks carry on.
func (b *Backend) Close() {
	b.mu.Lock()
	for _, a := range b.allocations {
		b.following.Go(func() { b.forget(a) })
	}
	b.mu.Unlock()
	b.following.Wait()
}

func addressOf(fleet farm.Fleet) cluster.Address {
	s := settingsOf(fleet)
	return cluster.Address{Kubeconfig: s.Kubeconfig, Context: s.Context, Namespace: s.Namespace}.Pinned()
}

func (b *Backend) mirror(ref backend.Ref) remote.Mirror { return remote.MirrorOf(b.mirrors(), ref) }
func (b *Backend) mirrors() string                      { return filepath.Join(b.home.Dir, "remote") }

// allocation returns this process's hold on an allocation.
func (b *Backend) allocation(ref backend.Ref) (*allocation, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if a := b.allocations[ref.Key]; a != nil {
		return a, nil
	}
	a := &allocation{backend: b, ref: ref, mirror: b.mirror(ref), ordered: make(chan struct{}, 1)}
	var err error
	if a.address, err = b.addressOfRef(ref); err != nil {
		return nil, err
	}
	if a.home, err = b.home.ID(); err != nil {
		return nil, err
	}
	if err := a.recallPod(); err != nil {
		return nil, err
	}
	n := b.namespaces[string(raw(a.address))]
	if n == nil {
		n = &namespace{client: cluster.New(a.address)}
		b.namespaces[string(raw(a.address))] = n
	}
	if n.users++; n.users == 1 {
		var ctx context.Context
		ctx, n.stop = context.WithCancel(context.Background())
		n.pods = cluster.Follow[pod](ctx, &b.following, n.client, pods, homeLabel+"="+a.home)
		n.jobs = cluster.Follow[batchJob](ctx, &b.following, n.client, jobs, homeLabel+"="+a.home)
	}
	a.client, a.pods, a.jobs, b.allocations[ref.Key] = n.client, n.pods, n.jobs, a
	return a, nil
}

func (b *Backend) forget(a *allocation) {
	b.mu.Lock()
	if n := b.namespaces[string(raw(a.address))]; b.allocations[a.ref.Key] == a {
		delete(b.allocations, a.ref.Key)
		if n.users--; n.users == 0 {
			n.stop()
		}
	}
	b.mu.Unlock()
	if _, link := a.connection(); link != nil {
		link.Close()
	}
}

// Traits implements backend.Backend.
func (*Backend) Traits() backend.Traits { return backend.Traits{} }

// Survey implements backend.Backend. It does not ask the cluster, which queues what it has no room for.
func (*Backend) Survey(_ context.Context, fleet farm.Fleet, _ time.Time) (backend.Survey, error) {
	return backend.Survey{Slots: cmp.Or(fleet.MaxWorkers, defaultSlots), Fixed: true}, nil
}

// Admit implements backend.Backend. It refuses a job for which there can be no manifest.
func (b *Backend) Admit(_ context.Context, fleet farm.Fleet, spec *job.Spec) error {
	for step := range spec.Steps {
		if _, err := manifest("", "", backend.Launch{Fleet: fleet, Spec: *spec, Step: step}); err != nil {
			return err
		}
	}
	return refuse.Wrap(b.admitGuest(fleet))
}

// Name implements backend.Backend. The handle keeps to the context that is current now.
func (*Backend) Name(fleet farm.Fleet, _ string) (string, json.RawMessage) {
	return backend.NewKey(), raw(handle{addressOf(fleet), written(fleet)})
}

// Preview implements backend.Previewer. It needs no cluster.
func (b *Backend) Preview(_ context.Context, launch backend.Launch) (string, error) {
	id, err := b.home.ID()
	if err != nil {
		return "", err
	}
	m, err := manifest(id, b.address(launch.Fleet).Namespace, launch)
	if err != nil {
		return "", err
	}
	return asYAML(m)
}

// Start implements backend.Backend. It makes the Job, and Watch hands the work to its pod.
func (b *Backend) Start(ctx context.Context, launch backend.Launch) error {
	if m := b.mirror(launch.Ref); m.Sent() && !m.Live() {
		return nil
	}
	a, err := b.allocation(launch.Ref)
	if err != nil {
		return err
	}
	return a.start(ctx, launch)
}

// Send implements backend.Backend.
func (b *Backend) Send(ctx context.Context, ref backend.Ref, orders []lease.Order) error {
	a, err := b.allocation(ref)
	if err != nil {
		return err
	}
	return a.send(ctx, orders)
}

// Watch implements backend.Backend.
func (b *Backend) Watch(ctx context.Context, ref backend.Ref, cursor int64) (backend.Report, error) {
	a, err := b.allocation(ref)
	if err != nil {
		return backend.Report{}, err
	}
	return a.watch(ctx, cursor)
}

// Logs implements backend.Backend.
func (b *Backend) Logs(ctx context.Context, ref backend.Ref, r backend.LogRange, each func(lease.Output) error) error {
	b.mu.Lock()
	a := b.allocations[ref.Key]
	b.mu.Unlock()
	if a != nil {
		if _, link := a.connection(); link != nil {
			return link.Logs(ctx, ref, r, each)
		}
	}
	return b.mirror(ref).Spool().ReadLog(r.From, r.To, r.Last, each)
}

// Release implements backend.Backend. It deletes the Job, whose logs and outputs Watch has collected.
func (b *Backend) Release(ctx context.Context, ref backend.Ref) error {
	a, err := b.allocation(ref)
	if err != nil {
		return err
	}
	defer b.forget(a)
	return a.release(ctx)
}

// Remove implements backend.Backend. A Job that cannot be deleted now ends at its deadline.
func (b *Backend) Remove(ctx context.Context, _ job.ID, refs []backend.Ref) error {
	ctx, cancel := context.WithTimeout(ctx, partingTime)
	defer cancel()
	var errs []error
	for _, ref := range refs {
		if b.mirror(ref).Live() {
			if address, err := b.addressOfRef(ref); err == nil {
				_ = deleteJob(ctx, cluster.New(address), ref.Key)
			}
		}
		errs = append(errs, os.RemoveAll(string(b.mirror(ref))))
	}
	return errors.Join(errs...)
}
