package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/workspace/fetch"
)

// findSources checks the inputs that workers fetch, as the submitter and as a machine abroad would read them.
func (p *Plan) findSources(ctx context.Context) error {
	for _, address := range p.Remote {
		if p.Bundle {
			return refuse.Errorf("a bundle's tasks have no working folder for the input %.200q; fetch it in one of its environments", address)
		}
		s, size, err := fetch.Find(ctx, address, slices.Concat(p.Environ, p.Variables))
		if err != nil {
			return err
		}
		if _, err := lstat(child(p.Dir, s.Name)); err == nil || slices.ContainsFunc(p.sources, func(other job.Source) bool { return other.Name == s.Name }) {
			return refuse.Errorf("the input %.200q would be called %q, as something else in the working folder is; move that, or leave one out", address, s.Name)
		}
		if p.Travels && s.Hub != "" && !p.TokenStored {
			if err := fetch.Check(ctx, s, fetch.Anonymous(p.Variables)); refuse.Is(err) {
				return refuse.Errorf("the input %.200q needs your token, which another machine gets only if you say so; set HF_TOKEN, and add --env HF_TOKEN", address)
			}
		}
		p.sources, p.fetched = append(p.sources, s), p.fetched+size
	}
	return nil
}

// Fetched is the size of the inputs that workers fetch.
func (p *Plan) Fetched() unit.Bytes { return p.fetched }

// Fetch links the job's sources into the working folder. They are downloaded into shared, once for
// all the allocations that use it together, and the last of those to call Close deletes them.
func (w *Workspace) Fetch(ctx context.Context, shared string, environ []string, progress func(attach.Progress)) error {
	if len(w.Sources) == 0 {
		return nil
	}
	var err error
	if w.using, err = lock(ctx, shared+".used", syscall.LOCK_SH); errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.ENOLCK) {
		shared = child(filepath.Dir(w.top), filepath.Base(shared))
	} else if err != nil {
		return err
	} else {
		w.shared = shared
		fetching, err := lock(ctx, shared+".fetching", syscall.LOCK_EX)
		if err != nil {
			return err
		}
		defer fetching.Close() //nolint:errcheck // only locked
	}
	if err := fetch.Get(ctx, w.Sources, shared, environ, progress); err != nil {
		return err
	}
	for _, s := range w.Sources {
		if err := os.Symlink(child(shared, s.Name), w.Path(child(string(w.Dir), s.Name))); err != nil {
			return fmt.Errorf("placing the input %s: %w", s.Name, err)
		}
	}
	w.Linked = append(w.Linked, shared)
	_, err = w.look(ctx) // so that the links are not taken for a task's work
	return err
}

// Close lets go of what Fetch brought.
func (w *Workspace) Close() {
	if w.using == nil {
		return
	}
	if syscall.Flock(int(w.using.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		_ = os.RemoveAll(w.shared) // or else it goes with the job
	}
	_ = w.using.Close() // only locked
	w.using = nil
}

// lock waits for a lock on a file, which it makes.
func lock(ctx context.Context, path string, kind int) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if err = syscall.Flock(int(file.Fd()), kind|syscall.LOCK_NB); err == nil {
			return file, nil
		} else if !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errors.Join(os.NewSyscallError("flock", err), file.Close())
		}
	}
	return nil, errors.Join(ctx.Err(), file.Close())
}
