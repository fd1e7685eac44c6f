package attach

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/sleep"
)

const (
	lockName   = "Croft/lock"  // shared by sessions, exclusive to a collection
	epochName  = "Croft/epoch" // see Writer.Epoch
	stagingDir = "Croft/staging"
)

// folder is a store on a file system. Only its owner may read it.
type folder struct{ dir string }

func (f *folder) path(name string) string { return f.dir + "/" + name }

func (f *folder) width() int { return min(max(runtime.GOMAXPROCS(0), 2), 16) }

func (f *folder) open(_ context.Context, name string, offset int64) (io.ReadCloser, error) {
	fd, err := openFD(unix.AT_FDCWD, f.path(name), unix.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(fd, offset, 1<<62), fd}, nil
}

func (f *folder) list(ctx context.Context, prefix string) ([]object, error) {
	var objects []object
	top := filepath.Join(f.dir, prefix) + "/"
	err := filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				objects = append(objects, object{prefix + path[len(top):], info.Size(), info.ModTime()})
			}
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return context.Cause(ctx)
	})
	return objects, err
}

func (f *folder) remove(_ context.Context, name string) error {
	if err := os.Remove(f.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// condemn changes the epoch last, so that no session takes the new one while the object is there.
func (f *folder) condemn(ctx context.Context, name string) error {
	return errors.Join(f.remove(ctx, name), f.newEpoch())
}

func (f *folder) newEpoch() error { return f.replace(epochName, []byte(rand.Text()), false) }

// replace writes a file in one step.
func (f *folder) replace(name string, data []byte, durably bool) error {
	staged := f.path(stagingDir + "/" + rand.Text())
	fd, err := openFD(unix.AT_FDCWD, staged, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = fd.Write(data); err == nil && durably {
		err = os.NewSyscallError("fsync", unix.Fsync(int(fd)))
	}
	if err = errors.Join(err, fd.Close()); err == nil {
		err = os.Rename(staged, f.path(name))
	}
	if err != nil {
		_ = os.Remove(staged) // the first error matters more
	}
	return err
}

// lock waits until ctx ends for a lock of the given kind on the whole store.
func (f *folder) lock(ctx context.Context, kind int) (*os.File, error) {
	file, err := os.OpenFile(f.path(lockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		locked, err := tryLock(file, kind)
		// Without locks nothing can be collected, so sessions need none.
		if locked || kind == unix.LOCK_SH && lacksLocks(err) {
			return file, nil
		}
		if err == nil {
			err = sleep.For(ctx, 2*time.Millisecond)
		}
		if err != nil {
			closeQuietly(file)
			return nil, err
		}
	}
}

func (f *folder) exclude(ctx context.Context, patience time.Duration) (sweeper, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, ErrBusy)
	defer cancel()
	lock, err := f.lock(ctx, unix.LOCK_EX)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return unusedFolder{}, nil
	case lacksLocks(err):
		return nil, fmt.Errorf("nothing can be freed safely in %s, whose file system has no locks: %w", f.dir, err)
	case err != nil:
		return nil, err
	}
	sweeper := &folderSweeper{folder: f, lock: lock}
	sweeper.announce = sync.OnceValue(func() error {
		// Removing the epoch, unlike replacing it, works on a full disk.
		return errors.Join(f.remove(ctx, epochName), syncPath(f.path(parent(epochName))))
	})
	return sweeper, nil
}

// unusedFolder sweeps a folder in which no session has ever begun, and so deletes nothing.
type unusedFolder struct{}

func (unusedFolder) discard(context.Context, string) (bool, error) { return false, nil }
func (unusedFolder) tidy(context.Context) error                    { return nil }
func (unusedFolder) close() error                                  { return nil }

type folderSweeper struct {
	*folder
	lock     *os.File
	announce func() error // ends the epoch before the first deletion
}

func (s *folderSweeper) close() error { return s.lock.Close() }

func (s *folderSweeper) discard(ctx context.Context, name string) (bool, error) {
	err := s.announce()
	if err == nil {
		err = s.remove(ctx, name)
	}
	return err == nil, err
}

func (s *folderSweeper) tidy(ctx context.Context) error {
	staged, err := s.list(ctx, stagingDir+"/")
	for _, object := range staged {
		if time.Since(object.time) > abandoned {
			err = errors.Join(err, s.remove(ctx, object.name))
		}
	}
	var dirs []string
	walkErr := filepath.WalkDir(s.path(treePrefix), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && !strings.HasSuffix(path, "/") {
			dirs = append(dirs, path)
		}
		return err
	})
	for _, dir := range slices.Backward(dirs) {
		_ = unix.Rmdir(dir) // fails for those that still hold a tree
	}
	return errors.Join(err, walkErr)
}
