package backup

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/croft/croft/internal/durable"
	"github.com/croft/croft/internal/runner/spool"
)

// folder is a backup that is a home as it stands.
type folder struct {
	root *os.Root
	// folders get their modes and times last.
	folders []*tar.Header
	// disowned is set if another account's files could not be made theirs.
	disowned bool
}

// isVacant reports whether a path is an empty folder that another can take the place of, as a mount point is not.
func isVacant(path string, info fs.FileInfo) bool {
	entries, err := os.ReadDir(path)
	var it, parent syscall.Stat_t
	return info.IsDir() && err == nil && len(entries) == 0 &&
		syscall.Stat(path, &it) == nil && syscall.Stat(filepath.Dir(path), &parent) == nil && it.Dev == parent.Dev
}

func newFolder(path string) (*folder, error) {
	dir, err := os.MkdirTemp(filepath.Dir(path), partialPrefix)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return &folder{root: root}, nil
}

func (f *folder) add(h *tar.Header, content io.Reader) error {
	switch h.Typeflag {
	case tar.TypeDir:
		f.folders = append(f.folders, h)
		return f.root.Mkdir(h.Name, 0o700)
	case tar.TypeSymlink:
		return errors.Join(f.root.Symlink(h.Linkname, h.Name), f.own(h))
	}
	file, err := f.root.OpenFile(h.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	return f.settle(h)
}

func (f *folder) settle(h *tar.Header) error {
	return errors.Join(f.own(h), f.root.Chtimes(h.Name, h.ModTime, h.ModTime), f.root.Chmod(h.Name, fs.FileMode(h.Mode)))
}

// own gives other accounts their homes. The rest is this user's, as a home must be to be opened.
func (f *folder) own(h *tar.Header) error {
	if !strings.HasPrefix(h.Name, "users/") {
		return nil
	}
	err := f.root.Lchown(h.Name, h.Uid, h.Gid)
	if errors.Is(err, fs.ErrPermission) {
		f.disowned = true
		return nil
	}
	return err
}

func (f *folder) finish(path string) (warnings []string, err error) {
	for _, h := range slices.Backward(f.folders) {
		if err := f.settle(h); err != nil {
			return nil, err
		}
	}
	if err := f.flush(); err != nil {
		return nil, err
	}
	// This replaces an empty folder, and nothing else.
	if err := syscall.Rename(f.root.Name(), path); err != nil {
		return nil, &fs.PathError{Op: "create", Path: path, Err: err}
	}
	_ = durable.Folder(filepath.Dir(path)) // some file systems cannot
	if f.disowned {
		warnings = []string{"other accounts' files are yours in this folder, so it cannot be restored for them; for that, run this as root or name a .tar.zst"}
	}
	return warnings, nil
}

func (f *folder) discard() {
	_, _ = f.root.Close(), spool.RemoveTree(f.root.Name()) // the first error matters more
}

func (f *folder) flush() error {
	top, err := os.Open(f.root.Name())
	if err != nil {
		return err
	}
	return errors.Join(durable.FileSystem(int(top.Fd())), top.Close())
}
