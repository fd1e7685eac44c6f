package cli

import (
	"cmp"
	"context"
	"os"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/backup"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/format/jobfile"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/workspace"
)

// leave readies a job for a server on a network, to which it goes as to any machine with none of this one's files.
func (a *app) leave(compiled *jobfile.Job) error {
	w, err := a.whereabouts()
	if err == nil && w.Networked() {
		compiled.Spec.Remote, compiled.Spec.Context.Inherited = true, nil
		makePortable(compiled)
	}
	return err
}

func makePortable(compiled *jobfile.Job) {
	// A bundle names all that it needs.
	compiled.Spec.Portable, compiled.Transfer.Travels = true, !compiled.Transfer.Bundle
}

// submission says where a job's files would be frozen. For a server on a network, its store is only a name.
func (a *app) submission(ctx context.Context, spec *job.Spec, t job.Transfer) (workspace.Submission, error) {
	s := workspace.Submission{Transfer: t, Dir: string(spec.Context.Dir), Environ: os.Environ(), Variables: spec.Context.Named()}
	s.TokenStored = spec.Context.FromSecret("HF_TOKEN")
	w, err := a.whereabouts()
	switch {
	case err != nil:
		return s, err
	case w.home != nil:
		f, err := a.client.Farm(ctx)
		s.Home = workspace.Home(w.home.Dir)
		s.Store = cmp.Or(f.Attachments, s.Home.DefaultStore())
		return s, err
	case w.Networked():
		s.Store = w.Name
		s.Home, err = ownWorkspace()
		return s, err
	}
	place, err := a.client.Place(ctx)
	s.Home, s.Store = workspace.Home(place.Home), place.Store
	return s, err
}

// ownWorkspace is the home that remembers what this user has sent to servers.
func ownWorkspace() (workspace.Home, error) {
	dir, err := home.Own()
	return workspace.Home(dir), err
}

// freeze stores a plan's files where its job will find them.
func (a *app) freeze(ctx context.Context, plan *workspace.Plan, remote bool) (*job.Attachments, error) {
	if !remote {
		progress, done := a.transferLine("freezing")
		defer done()
		return plan.Freeze(ctx, progress)
	}
	key, to, err := a.client.Reserve(ctx)
	if err != nil {
		return nil, err
	}
	progress, done := a.transferLine("sending")
	defer done()
	return plan.Send(ctx, to, key, progress)
}

// submittedHere reports whether the paths in a job are this machine's, and of this user's choosing.
func (a *app) submittedHere(j api.Job) bool { return a.opensStore(j) || sentFromHere(j) != nil }

// opensStore reports whether a job is this user's, and never left the server's machine, which is this one.
// Any other job's files are reached through the server.
func (a *app) opensStore(j api.Job) bool {
	w, err := a.whereabouts()
	if err != nil || w.Networked() || j.Attachments != nil && j.Attachments.Abroad() {
		return false
	}
	if w.home != nil && backup.Is(w.home.Dir) { // its jobs name the original's files
		return false
	}
	// A server that is not root's has only its own account's jobs.
	return w.home != nil && os.Geteuid() != 0 || int(j.UID) == os.Geteuid()
}

// sentFromHere returns this home's own record of a job's attachments, or nil.
func sentFromHere(j api.Job) *job.Attachments {
	h, err := ownWorkspace()
	if err != nil || j.Attachments == nil || !j.Attachments.Abroad() {
		return nil
	}
	return h.Recall(j.Attachments.Key)
}

// storeOf opens the store that has a job's files, for reading.
func (a *app) storeOf(j api.Job) (attach.Reader, error) {
	if a.opensStore(j) {
		return attach.Open(j.Attachments.Store, os.Environ())
	}
	return a.client.Files(j.ID), nil
}
