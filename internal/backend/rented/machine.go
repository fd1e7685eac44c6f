package rented

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/croft/croft/internal/backend/remote"
	"github.com/croft/croft/internal/backend/ssh"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/provider"
	"github.com/croft/croft/internal/provider/boot"
	"github.com/croft/croft/internal/runner/spool"
	"github.com/croft/croft/internal/sleep"
)

// loginPatience is how long croft's own sshd is waited for on a machine that has a spare login.
const loginPatience = 5 * time.Second

// machine is this process's hold on one that has not gone.
type machine struct {
	*remote.Link
	stop context.CancelFunc
	// stopped is closed once it is no longer attended.
	stopped chan struct{}
	// trouble is why it should not be left alone, as it last said.
	trouble atomic.Pointer[string]
	// relaying is set while its tenant's deputy has a line to it. lining is a lock, held while one is made.
	relaying atomic.Bool
	lining   chan struct{}
}

func (b *Backend) keyring(name string) ssh.Keyring {
	return ssh.Keyring(filepath.Join(b.home.Dir, "rented", filepath.Base(name)))
}

// shell is the one way onto a machine.
func (b *Backend) shell(ctx context.Context, w rent.Worker) (remote.Shell, error) {
	switch {
	case w.Login == "" || w.Gone != nil:
		return nil, errors.New("its provider gives no address for it")
	case b.Dial != nil && strings.Contains(w.Login, "://"):
		return b.Dial(ctx, w.Login)
	}
	keys := b.keyring(w.Name)
	if w.Spare == "" || letsIn(ctx, keys, w.Login) {
		return keys.Dial(w.Login)
	}
	return keys.DialSpare(w.Spare, boot.Enter(w.Name))
}

func letsIn(ctx context.Context, keys ssh.Keyring, login string) bool {
	ctx, cancel := context.WithTimeout(ctx, loginPatience)
	defer cancel()
	shell, err := keys.Dial(login)
	return err == nil && remote.Run(ctx, shell, "true") == nil
}

// machine returns the hold on a machine, which is attended from the first call until it has gone.
func (b *Backend) machine(w rent.Worker) *machine {
	b.mu.Lock()
	defer b.mu.Unlock()
	if m := b.machines[w.Name]; m != nil {
		return m
	}
	ctx, stop := context.WithCancel(context.Background())
	m := &machine{stop: stop, stopped: make(chan struct{}), lining: make(chan struct{}, 1), Link: remote.NewLink(remote.Config{
		Name: w.Name, Mirrors: b.mirrors(),
		Install: remote.Install{Kind: farm.Local, Folder: w.Name, Runners: filepath.Join(b.home.Dir, "runners")},
		Dial: func(ctx context.Context) (remote.Shell, error) {
			now, _ := b.roster.Worker(w.Name) // a provider may move a machine's port
			return b.shell(ctx, now)
		},
	})}
	if b.machines[w.Name] = m; b.closed {
		stop()
	}
	go b.attend(ctx, m)
	go b.cutOnceGone(ctx, m)
	return m
}

// attend keeps a machine from ending itself. One that does not answer is tried again soon, since it is being paid for.
func (b *Backend) attend(ctx context.Context, m *machine) {
	defer close(m.stopped)
	defer m.Close()
	for ctx.Err() == nil {
		w, _ := b.roster.Worker(m.Name)
		trouble, err := m.Attend(ctx, dutyOf(w))
		if err == nil {
			m.trouble.Store(&trouble)
		}
		if _ = sleep.For(ctx, remote.AttendEvery); err != nil {
			m.Retry()
		}
	}
}

// cutOnceGone ends the calls that would otherwise wait for a silent connection to time out.
func (b *Backend) cutOnceGone(ctx context.Context, m *machine) {
	for ; ctx.Err() == nil; _ = sleep.For(ctx, remote.AttendEvery) {
		if w, _ := b.roster.Worker(m.Name); w.Gone != nil {
			b.drop(m.Name)
			return
		}
	}
}

func dutyOf(w rent.Worker) remote.Duty {
	return remote.Duty{EndProgram: provider.EndProgram(w.Name), Idle: w.Idle}
}

// rentalOf takes a machine to have been ordered when its keys were made.
func (b *Backend) rentalOf(w rent.Worker) *spool.Rental {
	r := &spool.Rental{DeadlineFile: provider.DeadlineFile(w.Name), Deadline: w.Deadline}
	if info, err := os.Stat(string(b.keyring(w.Name))); err == nil {
		r.Since = info.ModTime()
	}
	return r
}

// Keys implements rental.Access.
func (b *Backend) Keys(name string) (public, host string, err error) { return b.keyring(name).Keys() }

// SetDeadline implements rental.Access. It needs only a shell there.
func (b *Backend) SetDeadline(ctx context.Context, w rent.Worker, deadline time.Time) error {
	shell, err := b.shell(ctx, w)
	if err == nil {
		err = remote.Run(ctx, shell, fmt.Sprintf(`file=%s && mkdir -p "${file%%/*}" && echo %d >"$file.$$" && mv -f "$file.$$" "$file"`,
			remote.ShellPath("~/"+provider.DeadlineFile(w.Name)), deadline.Unix()))
	}
	if err != nil {
		return fmt.Errorf("moving the deadline of %s: %w", w.Name, err)
	}
	return nil
}

// LastSign says when a machine that ended itself was last alive, to within half a minute, if that is known.
// Call it before the roster has the machine as gone, since releasing its allocations erases that.
func (b *Backend) LastSign(ctx context.Context, w rent.Worker) (time.Time, bool) {
	last, _ := remote.LastSign(ctx, b.mirrors(), w.Name) // a bucket that does not answer leaves it unknown
	return last, !last.IsZero()
}

// Forget implements rental.Access.
func (b *Backend) Forget(name string) error {
	b.drop(name)
	return os.RemoveAll(string(b.keyring(name)))
}

func (b *Backend) drop(name string) {
	b.mu.Lock()
	m := b.machines[name]
	delete(b.machines, name)
	b.mu.Unlock()
	if m != nil {
		m.stop()
		<-m.stopped
	}
}

// Close ends the connections. The machines and their tasks carry on.
func (b *Backend) Close() {
	var closing sync.WaitGroup
	b.mu.Lock()
	b.closed = true
	for name := range b.machines {
		closing.Go(func() { b.drop(name) })
	}
	b.mu.Unlock()
	closing.Wait()
}
