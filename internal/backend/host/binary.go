package host

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// selfLink is the running program on Linux, even once its file has been replaced.
const selfLink = "/proc/self/exe"

// runnerBinary returns a copy of the running program, so that an upgrade
// cannot pull it from under a runner. Where no copy can be made or run, as on a
// full disk or a noexec mount, it returns the original.
func runnerBinary(dir string) string {
	path, err := CopyProgram(dir)
	if err != nil {
		path, _ = os.Executable()
		return path
	}
	pruneCopies(dir, filepath.Dir(path))
	return path
}

// copying keeps two callers from writing one copy.
var copying sync.Mutex

// CopyProgram returns a copy of the running program that can be run, in a folder of dir for this build.
func CopyProgram(dir string) (string, error) {
	copying.Lock()
	defer copying.Unlock()
	source := selfLink
	info, err := os.Stat(source)
	if err != nil {
		source, _ = os.Executable()
		if info, err = os.Stat(source); err != nil {
			return "", err
		}
	}
	// The file is called croft so that ps shows a runner as that.
	path := filepath.Join(dir, fmt.Sprintf("%x-%x", info.Size(), info.ModTime().UnixNano()), "croft")
	if have, err := os.Stat(path); err != nil || have.Size() != info.Size() {
		if err := copyProgram(source, path); err != nil {
			return "", err
		}
	}
	return path, os.NewSyscallError("running "+path, unix.Access(path, unix.X_OK))
}

func copyProgram(source, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	in, err := os.Open(source)
	if err != nil {
		return err
	}
	defer in.Close() //nolint:errcheck // only read
	// A child forked now would have the copy open for writing, and until it closed it the copy could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	partial := path + ".partial"
	out, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	if err = errors.Join(err, out.Sync(), out.Close()); err != nil {
		return errors.Join(err, os.Remove(partial))
	}
	return os.Rename(partial, path)
}

// pruneCopies removes other versions. A running program cannot be opened for
// writing, which keeps those that a runner still needs.
func pruneCopies(dir, keep string) {
	old, _ := filepath.Glob(filepath.Join(dir, "*", "croft"))
	for _, path := range old {
		if filepath.Dir(path) == keep {
			continue
		}
		if file, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil && file.Close() == nil {
			_ = os.RemoveAll(filepath.Dir(path)) // the next server tries again
		}
	}
}
