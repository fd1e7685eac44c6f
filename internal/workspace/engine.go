package workspace

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/format/openjd"
)

// This file is for an engine that makes workspaces, and collects from them, by itself.

// StartingTree is what a workspace abroad starts with: the frozen files, and over them the outputs of some steps.
func StartingTree(ctx context.Context, store attach.Reader, a *job.Attachments, upstream []int) (attach.Tree, error) {
	return startingTree(ctx, store, Abroad(a, a.Store), upstream)
}

// Outline is what Freeze would give and StartingTree then read, but for the key and the files' hashes. It stores nothing.
func (p *Plan) Outline() (*job.Attachments, attach.Tree) {
	a := p.attachments()
	p = cmp.Or(p.abroad, p)
	tree := attach.Tree{Root: p.root, Links: p.links}
	for i := range p.files {
		tree.Files = append(tree.Files, p.files[i].entry(p.root))
	}
	slices.SortFunc(tree.Files, func(a, b attach.Entry) int { return attach.ComparePaths(a.Path, b.Path) })
	for _, folder := range p.folders {
		if folder != p.root {
			tree.Dirs = append(tree.Dirs, below(p.root, folder))
		}
	}
	return a, tree
}

// Merge gives a tree in which some paths are as another has them, whose root is no higher.
func Merge(outer, inner attach.Tree, paths []string) attach.Tree {
	rest := slices.DeleteFunc(versionsIn(outer, outer.Root, Attempt{}), func(v version) bool { return withinAny(paths, v.path) })
	return overlay(outer.Root, [][]version{versionsIn(inner, inner.Root, Attempt{}), rest})
}

// CopyOut writes a tree to a folder. Its files that have no hash are copied from where they are, and the rest from a store.
func CopyOut(ctx context.Context, store attach.Reader, tree attach.Tree, dir string) error {
	stored := tree
	stored.Files = slices.DeleteFunc(slices.Clone(tree.Files), func(file attach.Entry) bool { return file.Hash.IsZero() })
	err := store.Get(ctx, dir, stored, nil)
	for _, file := range tree.Files {
		if err == nil && file.Hash.IsZero() {
			err = copyFile(child(tree.Root, file.Path), child(dir, file.Path), file.Mode)
		}
	}
	return err
}

func copyFile(from, to string, mode os.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close() //nolint:errcheck // only read
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// TemplateFiles says what a template must know of a job's files.
func TemplateFiles(spec *job.Spec, tree attach.Tree) openjd.Files {
	dir := string(spec.Context.Dir)
	a := cmp.Or(spec.Attachments, &job.Attachments{Root: job.Text(dir), Dir: job.Text(dir)})
	files := openjd.Files{Root: string(a.Root), Dir: string(a.Dir)}
	for _, path := range slices.Concat([]job.Text{a.Dir, a.Project}, a.Inputs, a.Outputs) {
		if path != "" && path != "/" && !withinAny(files.Mapped, string(path)) {
			files.Mapped = append(files.Mapped, string(path))
		}
	}
	for _, file := range tree.Files {
		if file.Mode&0o100 != 0 {
			files.Runnable = append(files.Runnable, child(files.Root, file.Path))
		}
	}
	for _, link := range tree.Links {
		files.Links = append(files.Links, [2]string{child(files.Root, link.Path), link.Target})
	}
	for _, folder := range tree.Dirs {
		files.Folders = append(files.Folders, child(files.Root, folder))
	}
	return files
}

// Adopt stores what an engine collected from an attempt, as Collect would have. The files' paths start at the
// root, and their content is in another store. An engine follows links, so what it found at those of the inputs is left out.
func Adopt(ctx context.Context, store, from *attach.Store, a *job.Attachments, attempt Attempt, files []attach.Entry, links []attach.Link) error {
	root := string(a.Root)
	var unwanted []string
	for _, link := range links {
		unwanted = append(unwanted, child(root, link.Path))
	}
	for _, file := range files {
		if cache := cacheOf(child(root, file.Path)); cache != "" && !a.Bundle() && !withinAny(unwanted, cache) && !wanted(a, cache) {
			unwanted = append(unwanted, cache)
		}
	}
	outputs, rest := attach.Tree{Root: root}, attach.Tree{Root: "/"}
	for _, file := range files {
		switch path := child(root, file.Path); {
		case withinAny(unwanted, path):
		case comesBack(a, path):
			outputs.Files = append(outputs.Files, file)
		case !a.Bundle():
			file.Path = below("/", path)
			rest.Files = append(rest.Files, file)
		}
	}
	// A later attempt that wrote nothing must say so, or an earlier one would count.
	if len(outputs.Files)+len(rest.Files) == 0 && attempt.Number == 1 {
		return nil
	}
	w, err := store.Begin(ctx)
	if err != nil {
		return err
	}
	if err = w.Fetch(ctx, from, slices.Concat(outputs.Files, rest.Files)); err == nil {
		err = w.PutTree(ctx, result{Attempt: attempt}.key(a.Key), outputs)
	}
	if err == nil && len(rest.Files) > 0 {
		err = w.PutTree(ctx, result{Attempt: attempt, rest: true}.key(a.Key), rest)
	}
	return errors.Join(err, w.Close())
}

// cacheOf returns the virtualenv or the cache that a file shows a folder to be, or "".
func cacheOf(path string) string {
	switch dir, name := filepath.Split(path); {
	case name == "pyvenv.cfg", strings.HasSuffix(dir, "/"+pythonCache+"/"):
		return filepath.Clean(dir)
	case strings.HasSuffix(dir, "/conda-meta/"):
		return filepath.Dir(filepath.Clean(dir))
	}
	return ""
}

// wanted reports whether a folder is in an output, or on the way to one or to the working folder.
func wanted(a *job.Attachments, dir string) bool {
	outputs := shielded(a.Outputs, a.Dir)
	return withinAny(outputs, dir) || slices.ContainsFunc(append(outputs, a.Dir), func(path job.Text) bool { return job.Within(dir, string(path)) })
}
