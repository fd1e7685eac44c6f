// Package home is the folder that holds croft's state, and the locks and socket of its server.
package home

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/croft/croft/internal/core/refuse"
)

// longestSocket is the shortest limit on a socket's path among the systems that croft runs on.
const longestSocket = 103

const socketFile = "croft.sock"

// Home is an existing state folder.
type Home struct {
	Dir string
	// Network is set if other machines may see the folder too.
	Network bool
	// Socket is where the server listens. It is in the folder, unless that is remote or its path too long.
	Socket string
	// Guest is set for root's shared home as another account sees it. Only Socket is then of use.
	Guest bool
}

// Path returns the folder that the environment names, which need not exist.
func Path() (string, error) {
	if dir := os.Getenv("CROFT_HOME"); dir != "" {
		return filepath.Abs(dir)
	}
	return defaultPath()
}

// Own is Path, unless that is root's shared home: then it is the folder that the user would have without it.
func Own() (string, error) {
	dir, err := Path()
	if resolved, _ := filepath.EvalSymlinks(dir); err == nil && resolved != "" && sharedByRoot(resolved) {
		return defaultPath()
	}
	return dir, err
}

func defaultPath() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "croft"), nil
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; set CROFT_HOME to a folder for croft's state", err)
	}
	return filepath.Join(user, ".local", "state", "croft"), nil
}

// Find opens the folder that the environment names.
func Find() (Home, error) {
	dir, err := Path()
	if err != nil {
		return Home{}, err
	}
	return Open(dir)
}

// Open makes the folder, for its owner alone, if it is not there.
func Open(dir string) (h Home, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return h, fmt.Errorf("making croft's state folder: %w; set CROFT_HOME to another", err)
	}
	if h.Dir, err = filepath.EvalSymlinks(dir); err != nil {
		return h, err
	}
	info, err := ownFolder(h.Dir)
	if err != nil && sharedByRoot(h.Dir) {
		return Home{Dir: h.Dir, Socket: filepath.Join(h.Dir, socketFile), Guest: true}, nil
	} else if err != nil {
		return h, fmt.Errorf("%w; set CROFT_HOME to a folder of your own", err)
	}
	h.Network, h.Socket = onNetwork(h.Dir), filepath.Join(h.Dir, socketFile)
	if !h.Network && len(h.Socket) <= longestSocket {
		return h, nil
	}
	// The inode tells a home from a deleted one whose server is still there.
	h.Socket, err = ShortSocket(fmt.Sprintf("%s %d", h.Dir, info.Ino))
	return h, err
}

// ID tells this home from all others, on machines that several homes use.
func (h Home) ID() (string, error) {
	// A link is made whole or not at all.
	path := filepath.Join(h.Dir, "id")
	if err := os.Symlink(strings.ToLower(rand.Text()[:10]), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return os.Readlink(path)
}

func ownFolder(dir string) (*syscall.Stat_t, error) {
	var stat syscall.Stat_t
	if err := syscall.Lstat(dir, &stat); err != nil {
		return nil, &fs.PathError{Op: "stat", Path: dir, Err: err}
	}
	if stat.Mode&syscall.S_IFMT != syscall.S_IFDIR || int(stat.Uid) != os.Geteuid() {
		return nil, fmt.Errorf("%s is not a folder that user %d owns", dir, os.Geteuid())
	}
	return &stat, nil
}

// Database is the path of the store.
func (h Home) Database() string { return filepath.Join(h.Dir, "croft.db") }

// Log is where a server in the background reports.
func (h Home) Log() string { return filepath.Join(h.Dir, "server.log") }

func (h Home) hostFile() string { return filepath.Join(h.Dir, "host") }

// ClaimHost records that this host serves the home. If the home is on a network
// and another host has it, that is refused unless takeOver is set.
func (h Home) ClaimHost(host string, takeOver bool) error {
	// A link is made whole or not at all, on NFS too.
	err := os.Symlink(host, h.hostFile())
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	holder, err := os.Readlink(h.hostFile())
	switch {
	case err != nil || holder == host:
		return err
	case h.Network && !takeOver:
		return refuse.Errorf("%s is served by the host %s, and this is %s; use croft there, or set CROFT_HOME to another folder. "+
			"If %[2]s is gone for good, run `croft serve --take-over` here", h.Dir, holder, host)
	}
	if err := h.ReleaseHost(); err != nil {
		return err
	}
	return os.Symlink(host, h.hostFile())
}

// ReleaseHost lets any host serve the home next.
func (h Home) ReleaseHost() error {
	if err := os.Remove(h.hostFile()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Lock is held until it is released or its process ends.
type Lock struct{ file *os.File }

// The locks of a home.
const (
	// Serving is held by the server.
	Serving = "serving"
	// Starting is held by a command while it starts the server.
	Starting = "starting"
)

// TryLock returns nil if another process has the lock. Locks are on local disk.
func (h Home) TryLock(name string) (*Lock, error) {
	path := filepath.Join(h.Dir, name+".lock")
	if h.Network {
		path = strings.TrimSuffix(h.Socket, "sock") + name + ".lock"
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		return &Lock{file}, nil
	}
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, file.Close()
	}
	return nil, errors.Join(&fs.PathError{Op: "lock", Path: path, Err: err}, file.Close())
}

// Release gives the lock up.
func (l *Lock) Release() { _ = l.file.Close() }
