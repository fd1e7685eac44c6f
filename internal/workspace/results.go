package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
)

// Attempt names one run of a task.
type Attempt struct{ Step, Task, Number int }

// result is one stored tree of an attempt's.
type result struct {
	Attempt
	// rest marks what was written outside the outputs. Its paths start from /, and not from the root.
	rest bool
	// outdated marks a task that has a later attempt.
	outdated bool
}

const restSuffix = "-rest"

func (r result) key(jobKey string) string {
	key := fmt.Sprintf("%s/%d/%d-%d", outputsKey(jobKey), r.Step, r.Task, r.Number)
	if r.rest {
		key += restSuffix
	}
	return key
}

func (r result) root(a *job.Attachments) string {
	if r.rest {
		return "/"
	}
	return string(a.Root)
}

// listResults lists those of some steps, or with none of all. Later steps come first, and in a step earlier tasks.
func listResults(ctx context.Context, store attach.Reader, key string, steps ...int) ([]result, error) {
	prefixes := []string{outputsKey(key)}
	if steps != nil {
		prefixes = nil
	}
	for _, step := range steps {
		prefixes = append(prefixes, outputsKey(key)+"/"+strconv.Itoa(step))
	}
	var results []result
	last := map[int]int{}
	for _, prefix := range prefixes {
		trees, err := store.List(ctx, prefix)
		if err != nil {
			return nil, err
		}
		for _, tree := range trees {
			r := result{rest: strings.HasSuffix(tree.Key, restSuffix)}
			_, err := fmt.Sscanf(tree.Key[len(outputsKey(key)):], "/%d/%d-%d", &r.Step, &r.Task, &r.Number)
			if err == nil && r.key(key) == tree.Key {
				results, last[r.Task] = append(results, r), max(last[r.Task], r.Number)
			}
		}
	}
	for i := range results {
		results[i].outdated = results[i].Number < last[results[i].Task]
	}
	slices.SortFunc(results, func(a, b result) int { return cmp.Or(cmp.Compare(b.Step, a.Step), cmp.Compare(a.Task, b.Task)) })
	return results, nil
}

// inheritedResults lists what a step starts with from those upstream of it.
func inheritedResults(ctx context.Context, store attach.Reader, key string, upstream []int) ([]result, error) {
	if len(upstream) == 0 {
		return nil, nil
	}
	results, err := listResults(ctx, store, key, upstream...)
	return slices.DeleteFunc(results, func(r result) bool { return r.rest || r.outdated }), err
}

// Kind is what is at a path.
type Kind string

// The kinds.
const (
	File   Kind = "file"
	Link   Kind = "link"
	Folder Kind = "folder"
)

// content tells files, and links, apart.
type content struct {
	kind   Kind
	hash   attach.Hash
	size   int64
	target string
}

// version is what one tree has at a path.
type version struct {
	path string
	content
	// file has a file's mode and time.
	file       attach.Entry
	step, task int
}

func versionsIn(tree attach.Tree, root string, by Attempt) []version {
	versions := make([]version, 0, len(tree.Files)+len(tree.Links)+len(tree.Dirs))
	for _, file := range tree.Files {
		versions = append(versions, version{child(root, file.Path), content{kind: File, hash: file.Hash, size: file.Size}, file, by.Step, by.Task})
	}
	for _, link := range tree.Links {
		versions = append(versions, version{path: child(root, link.Path), content: content{kind: Link, target: link.Target}, step: by.Step, task: by.Task})
	}
	for _, dir := range tree.Dirs {
		versions = append(versions, version{path: child(root, dir), content: content{kind: Folder}, step: by.Step, task: by.Task})
	}
	return versions
}

// addTo puts a version in a tree, under a relative path.
func (v *version) addTo(tree *attach.Tree, path string) {
	switch v.kind {
	case File:
		file := v.file
		file.Path = path
		tree.Files = append(tree.Files, file)
	case Link:
		tree.Links = append(tree.Links, attach.Link{Path: path, Target: v.target})
	case Folder:
		tree.Dirs = append(tree.Dirs, path)
	}
}

// readResults gives the versions in each result, and an error for each that is damaged or refused.
func readResults(ctx context.Context, store attach.Reader, a *job.Attachments, results []result) (versions [][]version, faults []error) {
	keys := make([]string, len(results))
	for i, r := range results {
		keys[i] = r.key(a.Key)
	}
	trees, failed := store.Trees(ctx, keys)
	versions = make([][]version, len(results))
	for i, r := range results {
		var err error
		if failed != nil { // find out which
			trees[i], err = store.Tree(ctx, keys[i])
		}
		if err == nil {
			versions[i], err = checkedVersions(a, r, trees[i])
		}
		if err == nil {
			continue
		}
		if faults = append(faults, fmt.Errorf("task %d: %w", r.Task, err)); !refuse.Is(err) && !errors.Is(err, attach.ErrDamaged) {
			break // the store is out of reach
		}
	}
	return versions, faults
}

func checkedVersions(a *job.Attachments, r result, tree attach.Tree) ([]version, error) {
	if err := tree.Validate(); err != nil {
		return nil, err
	}
	versions := versionsIn(tree, r.root(a), r.Attempt)
	for _, v := range versions {
		if !r.rest && !comesBack(a, v.path) {
			return nil, refuse.Errorf("its list of files names %q, which is outside the job's outputs", v.path)
		}
	}
	return versions, nil
}

// comesBack reports whether a path that a task wrote is delivered without being asked for.
func comesBack(a *job.Attachments, path string) bool {
	return job.Within(string(a.Root), path) && path != string(a.Root) && (withinAny(a.Outputs, path) || !a.Snapshot && !a.Bundle())
}

// overlay makes one tree of versions, of which the earlier win where they cannot both be.
func overlay(root string, layers [][]version) attach.Tree {
	tree := attach.Tree{Root: root}
	taken := map[string]Kind{root: Folder}
	for _, layer := range layers {
		for i := range layer {
			v := &layer[i]
			known := v.path
			for taken[known] == "" {
				known = filepath.Dir(known)
			}
			if known == v.path || taken[known] != Folder {
				continue
			}
			for dir := filepath.Dir(v.path); dir != known; dir = filepath.Dir(dir) {
				taken[dir] = Folder
			}
			taken[v.path] = v.kind
			v.addTo(&tree, below(root, v.path))
		}
	}
	return tree
}
