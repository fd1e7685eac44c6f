package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/job"
)

// crowded is the most entries that a folder above the root may have, and still be linked in place.
const crowded = 1000

// Workspace is one allocation's copy of a job's files. One goroutine at a time may use it.
//
// A bundle's has the root at its top. Any other mirrors the root's whole path, so that ".." leads where it did.
type Workspace struct {
	*job.Attachments
	store *attach.Store
	// top is the folder that stands for the submitter's folder base.
	top, base string
	// empty is set if nothing was frozen.
	empty bool
	// known has all that was there at the last look, by its path in the workspace.
	known map[string]stamp
	// Linked has the submitter's paths that its links lead into, which a container must see too.
	Linked []string
	// unmade has a bundle's references that do not exist. A task may make them where they were named.
	unmade []string
	// shared has the job's sources, for as long as any allocation holds a lock on using.
	shared string
	using  *os.File
}

// Open lays out a job's inputs in a scratch folder, and over them the outputs of the upstream steps.
func Open(ctx context.Context, a *job.Attachments, upstream []int, scratch string, environ []string, progress func(attach.Progress)) (*Workspace, error) {
	inReach, err := local(a.Local).reach()
	if err != nil {
		return nil, err
	}
	w := &Workspace{Attachments: a, top: child(scratch, rootName(string(a.Root))), base: "/"}
	if a.Bundle() {
		w.base = string(a.Root)
	}
	if w.store, err = attach.Open(a.Store, environ); err != nil {
		return nil, err
	}
	tree, err := startingTree(ctx, w.store, a, upstream)
	if err != nil {
		return nil, err
	}
	if err := w.store.Get(ctx, w.Path(string(a.Root)), tree, progress); err != nil {
		return nil, err
	}
	w.empty = len(tree.Files)+len(tree.Links)+len(tree.Dirs) == 0
	folders := []job.Text{a.Dir}
	if a.Bundle() {
		folders = a.Outputs
	}
	for _, folder := range folders {
		if err := os.MkdirAll(w.Path(string(folder)), 0o777); err != nil {
			return nil, err
		}
	}
	if err := w.linkInPlace(ctx, inReach); err != nil {
		return nil, err
	}
	_, err = w.look(ctx)
	return w, err
}

func startingTree(ctx context.Context, store attach.Reader, a *job.Attachments, upstream []int) (attach.Tree, error) {
	inputs, err := store.Tree(ctx, startKey(a))
	if errors.Is(err, fs.ErrNotExist) {
		return inputs, fmt.Errorf("they are no longer in %s; submit the job again", store.Address())
	} else if err != nil || len(upstream) == 0 {
		return inputs, err
	}
	results, err := inheritedResults(ctx, store, a.Key, upstream)
	if err != nil {
		return inputs, err
	}
	layers, faults := readResults(ctx, store, a, results)
	return overlay(string(a.Root), append(layers, versionsIn(inputs, string(a.Root), Attempt{}))), errors.Join(faults...)
}

// Path gives the place in the workspace of one of the submitter's paths.
func (w *Workspace) Path(original string) string { return rebase(original, w.base, w.top) }

func (w *Workspace) original(path string) string { return rebase(path, w.top, w.base) }

// Rules map the submitter's paths. Those of a plain job cover only what travels, since its root may be as wide as /.
func (w *Workspace) Rules() job.PathRules {
	sources := []job.Text{w.Root}
	if !w.Bundle() {
		sources = slices.Concat([]job.Text{w.Dir}, w.Inputs, w.Outputs)
	} else if len(w.Outputs) == 0 && w.empty {
		return nil
	}
	if w.Abroad() && w.Project != "" {
		sources = append(sources, w.Project)
	}
	var rules job.PathRules
	for i, source := range sources {
		if !withinAny(sources[:i], string(source)) && (source != "/" || w.Bundle()) {
			rules = append(rules, job.PathRule{Format: job.POSIX, Source: string(source), Destination: w.Path(string(source))})
		}
	}
	for _, path := range w.unmade {
		rules = append(rules, job.PathRule{Format: job.POSIX, Source: path, Destination: path})
	}
	return rules
}

// linkInPlace puts what was not frozen in reach. It is all that ties a workspace to the submitter's machine.
func (w *Workspace) linkInPlace(ctx context.Context, r reach) error {
	slices.SortFunc(r.Links, func(a, b placeLink) int { return strings.Compare(string(a.Path), string(b.Path)) })
	if w.Bundle() {
		return w.linkReferences(ctx, r)
	}
	if len(r.Links)+len(r.Open) > 0 && w.Dir != "/" {
		w.Linked = []string{string(w.Dir)}
		if w.Snapshot {
			w.Linked = []string{string(w.Inputs[0])}
		}
	}
	for _, link := range r.Links {
		if err := cmp.Or(ctx.Err(), w.link(string(link.Path), string(cmp.Or(link.Target, link.Path)))); err != nil {
			return err
		}
	}
	for _, dir := range r.Open {
		if err := w.linkAll(ctx, string(dir), namesIn(string(dir))); err != nil {
			return err
		}
	}
	for dir := string(w.Root); !w.Abroad() && dir != w.base; {
		dir = filepath.Dir(dir)
		if names := fewNamesIn(dir); len(names) <= crowded {
			if err := w.linkAll(ctx, dir, names); err != nil {
				return err
			}
		}
	}
	return nil
}

// linkReferences is linkInPlace for a bundle. Its open folders are references that hold an input or an output.
func (w *Workspace) linkReferences(ctx context.Context, r reach) error {
	linked := func(path string) {
		if _, err := stat(path); err == nil && !withinAny(w.Linked, path) {
			w.Linked = append(w.Linked, path)
		}
	}
	for _, dir := range slices.Sorted(slices.Values(r.Open)) {
		if err := w.linkAll(ctx, string(dir), namesIn(string(dir))); err != nil {
			return err
		}
		linked(string(dir))
	}
	for _, link := range r.Links {
		path := string(link.Path)
		if _, err := lstat(path); err != nil && link.Target == "" {
			w.unmade = append(w.unmade, path)
			continue
		}
		// One reference may be inside another, and so in reach already.
		if _, err := lstat(w.Path(path)); err != nil {
			if err := cmp.Or(ctx.Err(), w.link(path, string(cmp.Or(link.Target, link.Path)))); err != nil {
				return err
			}
		}
		linked(path)
	}
	return nil
}

// fewNamesIn stops reading once it is clear that a folder is crowded.
func fewNamesIn(dir string) []string {
	folder, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer folder.Close() //nolint:errcheck // only read
	names, _ := folder.Readdirnames(crowded + 1)
	return names
}

// link leaves alone what the workspace has already, such as an upstream step's output.
func (w *Workspace) link(original, target string) error {
	err := os.Symlink(target, w.Path(original))
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(w.Path(original)), 0o777); err == nil {
			err = os.Symlink(target, w.Path(original))
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// linkAll links what is in a folder, except on the way to an output, which may have appeared since submission.
func (w *Workspace) linkAll(ctx context.Context, dir string, names []string) error {
	outputs := shielded(w.Outputs, w.Dir)
	for _, name := range names {
		path := child(dir, name)
		var err error
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case name == pythonCache:
		case !slices.ContainsFunc(outputs, func(output job.Text) bool { return job.Within(path, string(output)) }):
			err = w.link(path, path)
		default:
			if s, statErr := stat(path); statErr == nil && s.isFolder() && os.Mkdir(w.Path(path), 0o777) == nil && !withinAny(outputs, path) {
				err = w.linkAll(ctx, path, namesIn(path))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Rescue moves the workspace to a path where it outlasts the scratch folder, and returns where its working folder or root then is.
func (w *Workspace) Rescue(to string) (string, error) {
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return "", err
	}
	if err := os.Rename(w.top, to); err != nil {
		return "", err
	}
	_ = os.Symlink(to, w.top) // only for the exit hooks
	return rebase(string(cmp.Or(w.Dir, w.Root)), w.base, to), nil
}
