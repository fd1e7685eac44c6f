package workspace

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/job"
)

// Freeze stores the plan's files under a new key. If it fails, or no job comes
// of it, Free deletes them after a day, until when another try resumes.
func (p *Plan) Freeze(ctx context.Context, progress func(attach.Progress)) (*job.Attachments, error) {
	store, err := attach.Open(p.Store, p.Environ)
	if err != nil {
		return nil, err
	}
	key := newKey()
	l := local(child(p.Home.locals(), key))
	if err := l.register(p.Store); err != nil {
		return nil, err
	}
	w, err := store.Begin(ctx)
	if err != nil {
		return nil, errors.Join(err, l.remove())
	}
	if err = p.store(ctx, w, inputsKey(key), progress); err == nil && p.abroad != nil {
		err = p.abroad.store(ctx, w, projectKey(key), progress)
	}
	if err := errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	// Registering again starts the day afresh, however long the transfer took.
	if err := errors.Join(l.register(p.Store), l.save(p.reach, p.seen)); err != nil {
		return nil, err
	}
	a := p.attachments()
	a.Store, a.Key, a.Local = p.Store, key, job.Text(l)
	a.InPlace = !p.Snapshot && p.Travels && len(p.Inputs)+len(p.sources)+len(p.Outputs) == 0
	return a, nil
}

func newKey() string {
	var random [16]byte
	_, _ = rand.Read(random[:]) // it cannot fail
	return hex.EncodeToString(random[:])
}

// attachments has all but where the files are kept.
func (p *Plan) attachments() *job.Attachments {
	a := &job.Attachments{Root: job.Text(p.root), Dir: job.Text(p.workingFolder()), Outputs: texts(p.Outputs), Sources: p.sources, Snapshot: p.Snapshot && !p.Bundle}
	if !p.Bundle {
		a.Inputs = texts(p.frozen())
	}
	if p.abroad != nil {
		a.Project = job.Text(p.project)
	}
	return a
}

func (p *Plan) store(ctx context.Context, w *attach.Writer, key string, progress func(attach.Progress)) error {
	tree := attach.Tree{Root: p.root, Links: p.links}
	slices.SortFunc(tree.Links, func(a, b attach.Link) int { return strings.Compare(a.Path, b.Path) })
	slices.Sort(p.folders)
	for _, folder := range slices.Compact(p.folders) {
		if folder != p.root {
			tree.Dirs = append(tree.Dirs, below(p.root, folder))
		}
	}
	cache := p.Home.loadStatCache(p.Store, p.frozen())
	digest, trusted := p.digest(tree), w.Epoch() != "" && w.Epoch() == cache.epoch
	// The job that had this tree may have been removed since.
	if trusted && digest == cache.digest && w.CopyTree(ctx, cache.key, key) == nil {
		return nil
	}

	slices.SortFunc(p.files, func(a, b item) int { return attach.ComparePaths(a.path, b.path) })
	hashes := cache.hashes()
	tree.Files = make([]attach.Entry, len(p.files))
	var pending []int
	for i, file := range p.files {
		tree.Files[i] = file.entry(p.root)
		if tree.Files[i].Hash = hashes[file.fingerprint(file.path)]; !trusted || tree.Files[i].Hash.IsZero() {
			pending = append(pending, i)
		}
	}
	if err := putSome(ctx, w, tree, pending, progress); err != nil {
		if file, ok := errors.AsType[*attach.FileError](err); ok && errors.Is(err, fs.ErrPermission) && !readable(child(p.root, file.Path)) {
			return unreadable(file.Err)
		}
		return fmt.Errorf("freezing %s: %w", p.root, err)
	}
	if err := w.PutTree(ctx, key, tree); err != nil {
		return err
	}
	cache.epoch, cache.key, cache.digest = w.Epoch(), key, digest
	cache.save(p.files, tree.Files, p.began)
	return nil
}

func (it *item) entry(root string) attach.Entry {
	return attach.Entry{Path: below(root, it.path), Size: it.size, MTime: it.mtime / 1000, Mode: it.perm()}
}

// putSome stores the tree's files at some indexes, and fills them in.
func putSome(ctx context.Context, w *attach.Writer, tree attach.Tree, indexes []int, progress func(attach.Progress)) error {
	files := make([]attach.Entry, len(indexes))
	for i, index := range indexes {
		files[i] = tree.Files[index]
	}
	if err := w.Put(ctx, tree.Root, files, progress); err != nil {
		return err
	}
	for i, index := range indexes {
		tree.Files[index] = files[i]
	}
	return nil
}

// digest stands for the tree with the plan's files, in whatever order they were found.
func (p *Plan) digest(tree attach.Tree) fingerprint {
	sum := fingerprint(attach.Sum(tree.Extras()))
	for i := range p.files {
		for at, b := range p.files[i].fingerprint(p.files[i].path) {
			sum[at] ^= b
		}
	}
	return sum
}
