package host

import (
	"context"
	"errors"
	"os"
	"syscall"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/runner/proctree"
)

// Evict implements backend.Evictor. A deputy kills the runner, and root all that the runner started.
func (l *Local) Evict(ctx context.Context, ref backend.Ref) error {
	h, err := l.handleOf(ref)
	if err != nil {
		return err
	}
	if l.Deputy == "" {
		ctx, cancel := context.WithTimeout(ctx, sweepTime)
		defer cancel()
		return proctree.SweepFor(ctx, h.Site.Of(int(ref.Owner)), h.Mark, int(ref.Owner))
	}
	defer removeContainer(context.WithoutCancel(ctx), l.spool(ref))
	who, _ := l.spool(ref).Claimant() // without one there is nothing to kill
	runner, err := proctree.ParseIdentity(who)
	if err == nil {
		err = runner.Signal(syscall.SIGKILL)
	}
	if errors.Is(err, os.ErrProcessDone) {
		return nil
	}
	return err
}
