package host

import (
	"context"
	"os"
	"path/filepath"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/runner/proctree"
	"github.com/croft/croft/internal/runner/spool"
)

// link is this process's hold on one allocation.
type link struct {
	// inbox belongs to Start and Send, and served to Watch.
	inbox *spool.Inbox
	// served is the cursor up to which Watch has reported all there was, or -1.
	served int64
	// child is the runner that this process started, if any. Local.mu guards the field.
	child *child
}

func (l *Local) link(ref backend.Ref) (*link, *child) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.links[ref.Key] == nil {
		l.links[ref.Key] = &link{served: -1}
	}
	return l.links[ref.Key], l.links[ref.Key].child
}

// Start implements backend.Backend. If a crash hid an earlier start, two
// runners race for the spool's claim, and the loser exits.
func (l *Local) Start(ctx context.Context, launch backend.Launch) error {
	h, err := l.handleOf(launch.Ref)
	if err != nil || h.Boot != proctree.BootID() {
		return err
	}
	dir := l.spool(launch.Ref)
	link, running := l.link(launch.Ref)
	if who, err := dir.Claimant(); err != nil {
		return err
	} else if who != "" || running != nil {
		return l.Send(ctx, launch.Ref, launch.Orders)
	}
	for _, folder := range []string{string(dir), filepath.Dir(l.checkpoints(launch.Job))} {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
	}
	if launch.Handover == nil {
		if launch, err = l.Prepare(ctx, launch); err != nil {
			return err
		}
	}
	if failure := launch.Handover.Failure; failure != "" {
		_, err = dir.Claim(abandoned + failure)
		return err
	}
	if link.inbox, err = dir.OpenInbox(); err != nil {
		return err
	}
	if err := link.inbox.Write(l.spoolSpec(launch, h), launch.Orders); err != nil {
		return err
	}
	running, err = l.assign(dir)
	l.mu.Lock()
	defer l.mu.Unlock()
	link.child = running
	return err
}

func (l *Local) spoolSpec(launch backend.Launch, h handle) *spool.Spec {
	spec := &spool.Spec{
		Version: spool.Version, Job: launch.Job, Step: launch.Spec.Steps[launch.Step],
		FirstTask: launch.Spec.FirstTask(launch.Step), Tasks: launch.Spec.Tasks(),
		Context: launch.Spec.Context, Checkpoint: launch.Spec.Checkpoint, Checkpoints: l.checkpoints(launch.Job),
		Placement: launch.Placement, Readings: l.readings(), PortSeed: launch.ID, Site: h.Site, Mark: h.Mark,
		StepIndex: launch.Step, Upstream: launch.Spec.Upstream(launch.Step), PathRules: launch.Spec.PathRules,
		Attachments: launch.Spec.Attachments, Unmonitored: launch.Spec.Unmonitored,
		Scratch: l.scratch(launch.Ref), Cache: l.cache(), Rental: launch.Rental,
	}
	if spec.Site.Confined = launch.Confined; launch.Confined {
		return spec
	}
	spec.Set, spec.Unset = gpu.Visible(launch.Handover.Cards, launch.Handover.HasNVIDIA)
	return spec
}

// Send implements backend.Backend.
func (l *Local) Send(_ context.Context, ref backend.Ref, orders []lease.Order) (err error) {
	link, running := l.link(ref)
	if link.inbox == nil {
		if link.inbox, err = l.spool(ref).OpenInbox(); err != nil {
			return err
		}
	}
	if err := link.inbox.Write(nil, orders); err != nil {
		return err
	}
	if running != nil {
		_, _ = running.bell.Write([]byte{0}) // Watch finds out if the runner is gone
	}
	return nil
}
