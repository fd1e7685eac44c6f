package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/runner/proctree"
	"github.com/croft/croft/internal/runner/spool"
)

const (
	// mostEvents bounds one report, and so the server's memory.
	mostEvents = 4096
	// mostFromDeputy keeps a report within what the server takes from one.
	mostFromDeputy = 128
	// An adopted runner has no bell. Its journal is polled, less often while it is quiet.
	firstPoll = 10 * time.Millisecond
	lastPoll  = 250 * time.Millisecond
	// sweepTime is how long processes may refuse to die before that is reported.
	sweepTime = 10 * time.Second
	// nobody claims a spool that must never be run.
	nobody = "nobody"
	// abandoned, followed by the reason, claims one whose placement could not be had.
	abandoned = "abandoned: "
)

// Watch implements backend.Backend.
func (l *Local) Watch(ctx context.Context, ref backend.Ref, cursor int64) (backend.Report, error) {
	h, err := l.handleOf(ref)
	if err != nil {
		return backend.Report{}, err
	}
	link, running := l.link(ref)
	for pause := firstPoll; ; pause = min(2*pause, lastPoll) {
		caughtUp := link.served == cursor
		if caughtUp {
			if err := running.await(ctx, pause); err != nil {
				return backend.Report{}, err
			}
		}
		report, err := l.look(ctx, l.spool(ref), h, running, cursor)
		if link.served = report.Cursor; report.More || err != nil {
			link.served = -1
		}
		if err != nil || !caughtUp || len(report.Events) > 0 || report.Death != nil {
			return report, err
		}
	}
}

func (l *Local) look(ctx context.Context, dir spool.Dir, h handle, c *child, cursor int64) (backend.Report, error) {
	// Liveness comes first: only the journal of a runner that was already dead is complete.
	alive, err := c.alive(dir)
	if err != nil {
		return backend.Report{}, err
	}
	most := mostEvents
	if l.Deputy != "" {
		most = mostFromDeputy
	}
	events, next, err := dir.ReadJournal(cursor, most)
	damaged := errors.Is(err, spool.ErrDamaged)
	if err != nil && !damaged {
		return backend.Report{}, err
	}
	report := backend.Report{Events: events, Cursor: next, More: len(events) == most}
	// The runner of another boot, as a restored backup has, does not write to this spool.
	if alive && h.Boot == proctree.BootID() || report.More || len(events) > 0 && events[len(events)-1].Exit != nil {
		return report, nil
	}
	if report.Death, err = l.bury(ctx, dir, h, c, damaged); err != nil && len(events) == 0 {
		return backend.Report{}, err
	}
	return report, nil
}

func (c *child) running() bool {
	if c == nil {
		return false
	}
	select {
	case <-c.exited:
		return false
	default:
		return true
	}
}

// await waits for a ring or, if there is no bell to ring, for the pause.
func (c *child) await(ctx context.Context, pause time.Duration) error {
	var rings, exited <-chan struct{}
	var poll <-chan time.Time
	if c.running() {
		rings, exited = c.rings, c.exited
	} else {
		poll = time.After(pause)
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-rings:
	case <-exited:
	case <-poll:
	}
	return nil
}

// alive reports whether the spool has a runner, or may yet get one. It claims
// an unclaimed spool for nobody, so that false stays true.
func (c *child) alive(dir spool.Dir) (bool, error) {
	if c.running() {
		return true, nil
	}
	who, err := dir.Claimant()
	if err != nil {
		return false, err
	}
	if who == "" {
		won, err := dir.Claim(nobody)
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		return !won, err
	}
	runner, err := proctree.ParseIdentity(who)
	return err == nil && runner.Alive(), nil
}

// bury kills what a dead runner left, and says how it died.
func (l *Local) bury(ctx context.Context, dir spool.Dir, h handle, c *child, damaged bool) (*ledger.Death, error) {
	removeContainer(ctx, dir)
	ctx, cancel := context.WithTimeout(ctx, sweepTime)
	defer cancel()
	if err := proctree.Sweep(ctx, h.Site, h.Mark); err != nil {
		return nil, fmt.Errorf("its runner is dead, but processes are left: %w", err)
	}
	_, err := os.Stat(string(dir))
	who, _ := dir.Claimant() // alive has just read it
	if reason, ok := strings.CutPrefix(who, abandoned); ok {
		return &ledger.Death{Message: reason}, nil
	}
	switch {
	case h.Boot != proctree.BootID():
		return &ledger.Death{Message: "the machine restarted", Amnesia: true}, nil
	case errors.Is(err, fs.ErrNotExist):
		return &ledger.Death{Message: "its spool folder was removed", Amnesia: true}, nil
	case damaged:
		return &ledger.Death{Message: "its runner's journal is damaged", Amnesia: true}, nil
	case c == nil || c.status == "":
		return &ledger.Death{Message: "its runner died"}, nil
	}
	return &ledger.Death{Message: fmt.Sprintf("its runner died (%s); %s may say more", c.status, filepath.Join(l.Dir, runnerLog))}, nil
}
