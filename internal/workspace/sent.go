package workspace

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/job"
)

// This file is the client's side of a job whose server shares no files with it.

const (
	// attachmentsFile has a sent job's attachments, so that no server can say where its outputs go.
	attachmentsFile = "attachments"
	// remembered is how long that is kept.
	remembered = 180 * 24 * time.Hour
)

// sent has a local folder for each job that was sent to a server.
func (h Home) sent() string { return filepath.Join(string(h), "sent") }

func isKey(key string) bool { return key != "" && strings.Trim(key, "0123456789abcdef") == "" }

// Send is Freeze into a server's store, under a key that the server gave.
func (p *Plan) Send(ctx context.Context, to *attach.Remote, key string, progress func(attach.Progress)) (*job.Attachments, error) {
	l := local(child(p.Home.sent(), key))
	if _, err := lstat(string(l)); !isKey(key) || err == nil {
		return nil, fmt.Errorf("the server gave %.80q, which is no new key for a job's files", key)
	}
	p.Home.forgetOld(p.began)
	a, out := p.attachments(), attach.NewOutgoing()
	a.Store, a.Key = p.Store, key
	w, err := out.Begin(ctx)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(cmp.Or(p.abroad, p).store(ctx, w, startKey(a), progress), w.Close()); err != nil {
		return nil, err
	}
	if err := to.Send(ctx, out, startKey(a), progress); err != nil {
		return nil, fmt.Errorf("sending %s: %w", p.root, err)
	}
	data, err := json.Marshal(a)
	if err != nil {
		return nil, err
	}
	return a, errors.Join(l.register(p.Store), os.WriteFile(l.file(attachmentsFile), data, 0o600), l.save(reach{}, p.seen))
}

// Recall returns the attachments that were sent from this home under a key, or nil.
func (h Home) Recall(key string) *job.Attachments {
	var a job.Attachments
	l := local(child(h.sent(), key))
	if data, err := os.ReadFile(l.file(attachmentsFile)); !isKey(key) || err != nil || json.Unmarshal(data, &a) != nil {
		return nil
	}
	a.Local = job.Text(l)
	return &a
}

// Forget drops what Recall would return. What it cannot delete goes with age.
func (h Home) Forget(key string) {
	if isKey(key) {
		_ = os.RemoveAll(child(h.sent(), key))
	}
}

func (h Home) forgetOld(now time.Time) {
	items, _ := readFolder(h.sent()) // then they stay
	for _, it := range items {
		if now.Sub(time.Unix(0, it.mtime)) > remembered {
			h.Forget(filepath.Base(it.path))
		}
	}
}

// confine parts what a server says that a job wrote into that which it may put in place, and the paths of the other files.
// It may write in the outputs and in what was frozen, but not in their repository, whose hooks git would run.
func confine(a *job.Attachments, versions []version) (allowed []version, astray []string) {
	open, named := slices.Concat(a.Outputs, a.Inputs), shielded(a.Outputs, a.Dir)
	if a.Project != "" {
		open = append(open, a.Project)
	}
	isGit := func(name string) bool { return strings.EqualFold(name, gitFolder) }
	may := func(path string) bool {
		return withinAny(named, path) || withinAny(open, path) && !slices.ContainsFunc(strings.Split(path, "/"), isGit)
	}
	for _, v := range versions {
		// A later file could be written through a link, and a target that is not clean may climb out by way of another.
		leadsIn := v.kind != Link || filepath.Clean(v.target) == strings.TrimSuffix(strings.TrimPrefix(v.target, "./"), "/") && may(absolute(filepath.Dir(v.path), v.target))
		if may(v.path) && leadsIn {
			allowed = append(allowed, v)
		} else if v.kind != Folder {
			astray = append(astray, v.path)
		}
	}
	slices.Sort(astray)
	return allowed, slices.Compact(astray)
}
