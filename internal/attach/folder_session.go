package attach

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/durable"
)

// fewFiles is the most that are flushed one by one. Flushing the whole file system is far quicker
// for many, but it also waits for whatever else has been written there, such as a checkpoint.
const fewFiles = 8

// folderSession leaves small objects unflushed until commit. A crash before then can leave one short,
// so has compares sizes.
type folderSession struct {
	*folder
	top     descriptor
	began   string
	release func() error

	mutex     sync.Mutex
	unflushed map[string]bool // stops growing once it has more than fewFiles
}

func (f *folder) begin(ctx context.Context) (session, error) {
	for _, dir := range []string{stagingDir, dataPrefix, ownManifests, treePrefix} {
		if err := os.MkdirAll(f.path(dir), 0o700); err != nil {
			return nil, err
		}
	}
	lock, err := f.lock(ctx, unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	epoch, err := os.ReadFile(f.path(epochName))
	if len(epoch) == 0 {
		if err = f.newEpoch(); err == nil {
			epoch, err = os.ReadFile(f.path(epochName))
		}
	}
	var top descriptor
	if err == nil {
		top, err = openFD(unix.AT_FDCWD, f.dir, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	}
	if err != nil {
		closeQuietly(lock)
		return nil, err
	}
	release := sync.OnceValue(func() error { return errors.Join(top.Close(), lock.Close()) })
	return &folderSession{folder: f, top: top, began: string(epoch), release: release, unflushed: map[string]bool{}}, nil
}

func (s *folderSession) close() error                      { return s.release() }
func (s *folderSession) epoch() string                     { return s.began }
func (s *folderSession) expect(context.Context, int) error { return nil }

func (s *folderSession) has(_ context.Context, name string, size int64) (bool, error) {
	var stat unix.Stat_t
	if unix.Fstatat(int(s.top), name, &stat, 0) != nil || stat.Size != size {
		return false, nil //nolint:nilerr // storing it will show any fault
	}
	s.toFlush(name) // whoever stored it may have been killed before flushing
	return true, nil
}

func (s *folderSession) toFlush(name string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.unflushed) <= fewFiles {
		s.unflushed[name] = true
	}
}

func (s *folderSession) put(_ context.Context, name string, data []byte) error {
	defer s.toFlush(name)
	if createWhole(s.top, name, data) == nil {
		return nil
	}
	return s.replace(name, data, false)
}

func (s *folderSession) putLarge(ctx context.Context, name string, from source) error {
	root, err := os.OpenRoot(s.dir)
	if err != nil {
		return err
	}
	defer closeQuietly(root)
	partial := stagedName(name)
	err = largeCopy{from.hash, from.size, from.open, from.tally}.into(ctx, root, partial, func(*os.File) error {
		defer s.toFlush(name)
		return root.Rename(partial, name)
	})
	if errors.Is(err, errMismatch) {
		return ErrChanged
	}
	return err
}

func stagedName(name string) string { return stagingDir + "/" + path.Base(name) + partialSuffix }

func (s *folderSession) kept(name string) int64 {
	info, err := os.Lstat(s.path(stagedName(name)))
	if err != nil {
		return 0
	}
	return info.Size()
}

func (s *folderSession) soundSince(name string) bool {
	record, err := os.Stat(s.path(name))
	epoch, epochErr := os.Stat(s.path(epochName))
	return err == nil && epochErr == nil && record.ModTime().After(epoch.ModTime())
}

func (s *folderSession) commit(_ context.Context, records map[string][]byte) error {
	if err := s.flush(); err != nil {
		return err
	}
	singly := len(records) <= fewFiles
	for name, data := range records {
		err := os.MkdirAll(s.path(parent(name)), 0o700)
		if err == nil {
			err = s.replace(name, data, singly)
		}
		for dir := parent(name); err == nil && singly && dir != ""; dir = parent(dir) {
			err = syncPath(s.path(dir))
		}
		if err != nil {
			return err
		}
	}
	if singly {
		return nil
	}
	return durable.FileSystem(int(s.top))
}

func (s *folderSession) flush() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var err error
	if len(s.unflushed) > fewFiles {
		err = durable.FileSystem(int(s.top))
	} else if len(s.unflushed) > 0 {
		for name := range s.unflushed {
			err = errors.Join(err, syncPath(s.path(name)))
		}
		err = errors.Join(err, syncPath(s.path(dataPrefix)), syncPath(s.path(ownManifests)))
	}
	if err == nil {
		clear(s.unflushed)
	}
	return err
}

func syncPath(path string) error {
	fd, err := openFD(unix.AT_FDCWD, path, unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer closeQuietly(fd)
	// Some network file systems cannot flush a folder.
	if err := unix.Fsync(int(fd)); err != nil && !errors.Is(err, unix.EINVAL) {
		return &fs.PathError{Op: "fsync", Path: path, Err: err}
	}
	return nil
}
