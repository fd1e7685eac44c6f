package backup

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/workspace"
)

// leftOut has patterns for what can be made again, holds only while the server runs, or has secrets' values in it.
var leftOut = []string{
	"bin", "cache", "runners", "scratch", "stat-cache", "checkpoints/*/inputs*", "attachments/*/Croft/staging/*",
	"*.lock", "host", "hosts", "deputy", "spool/*/terminal",
	keyFile + "*", "spool/*/secrets", "spool/*/exports",
	// These are written apart.
	"croft.db*", "users", labelFile, endFile,
}

// packer writes out one account's home, as that account.
type packer struct {
	*writer
	dir string
	// lastJob is the newest in the database's copy. A later one's files would be taken for those of the job that gets its id next.
	lastJob job.ID
	// key is the secrets' key, wherever it is.
	key string
}

func (p *packer) pack(ctx context.Context) error {
	address := workspace.Home(p.dir).DefaultStore()
	if _, err := os.Stat(address); err == nil {
		store, err := attach.Open(address, nil)
		if err != nil {
			return err
		}
		held, err := store.Begin(ctx) // so that no content is freed meanwhile
		if err != nil {
			return err
		}
		defer held.Close() //nolint:errcheck // nothing was stored
	}
	return p.folder(ctx, "")
}

func (p *packer) wanted(name string) bool {
	parts := strings.Split(name, "/")
	if len(parts) == 2 && slices.Contains([]string{"spool", "remote", "checkpoints"}, parts[0]) {
		digits, _, _ := strings.Cut(parts[1], "-")
		if id, err := strconv.ParseInt(digits, 10, 64); err == nil && job.ID(id) > p.lastJob {
			return false
		}
	}
	if full := filepath.Join(p.dir, name); full == p.key || strings.HasPrefix(parts[len(parts)-1], partialPrefix) || len(parts) == 1 && Is(full) {
		return false
	}
	return !slices.ContainsFunc(leftOut, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // the patterns are sound
		return matched
	})
}

// folder copies what refers to other files before those. From Z to A, a store's trees come before their
// manifests and content, and the store before the marks of its expiry. A journal comes before its log.
func (p *packer) folder(ctx context.Context, dir string) error {
	entries, err := os.ReadDir(filepath.Join(p.dir, dir))
	if err != nil {
		return p.missed(err)
	}
	slices.Reverse(entries)
	if at := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "journal" }); at > 0 {
		entries[0], entries[at] = entries[at], entries[0]
	}
	for _, entry := range entries {
		if name := path.Join(dir, entry.Name()); ctx.Err() == nil && p.wanted(name) {
			if err := p.entry(ctx, name); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// missed passes over what has just gone, and what a task has made unreadable.
func (p *packer) missed(err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENAMETOOLONG) {
		p.warnf("left out what cannot be read: %v", err)
	} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return err
	}
	return nil
}

func (p *packer) entry(ctx context.Context, name string) error {
	full := filepath.Join(p.dir, name)
	info, err := os.Lstat(full)
	if err != nil {
		return p.missed(err)
	}
	if info.Mode().Type() == fs.ModeSymlink && !strings.Contains(name, "/") { // a folder may have been moved to another disk
		if target, err := os.Stat(full); err == nil && target.IsDir() {
			info = target
		}
	}
	h := headerOf(name, info)
	switch {
	case info.IsDir():
		if _, err := p.add(h, nil); err != nil {
			return err
		}
		return p.folder(ctx, name)
	case info.Mode().Type() == fs.ModeSymlink:
		if h.Linkname, err = os.Readlink(full); err != nil {
			return p.missed(err)
		}
		_, err = p.add(h, nil)
	case info.Mode().IsRegular():
		err = p.file(name, full)
	}
	return err
}

func (p *packer) file(name, full string) error {
	file, err := os.OpenFile(full, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may have become a named pipe
	if err != nil {
		return p.missed(err)
	}
	defer file.Close() //nolint:errcheck // only read
	before, err := file.Stat()
	if err != nil || !before.Mode().IsRegular() {
		return err
	}
	h, content := headerOf(name, before), io.Reader(file)
	if address, ok := workspace.Home(p.dir).Movable(name); ok {
		h.Size, content = int64(len(address)), strings.NewReader(address)
	}
	short, err := p.add(h, content)
	if after, _ := file.Stat(); short || strings.HasPrefix(name, "checkpoints/") && after != nil && !after.ModTime().Equal(before.ModTime()) {
		p.warnf("%s was being written, so its copy may be torn", full)
	}
	return err
}

func headerOf(name string, info fs.FileInfo) *tar.Header {
	h := &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		h.Uid, h.Gid = int(stat.Uid), int(stat.Gid)
	}
	switch {
	case info.IsDir():
		h.Typeflag = tar.TypeDir
	case info.Mode().IsRegular():
		h.Size = info.Size()
	default:
		h.Typeflag = tar.TypeSymlink
	}
	return h
}
