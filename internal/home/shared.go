package home

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/croft/croft/internal/core/refuse"
)

const (
	// System is the home of a machine's service.
	System = "/var/lib/croft"
	// DefaultAdminGroup is the group whose members administer a shared server.
	DefaultAdminGroup = "croft-admin"

	sharingFile = "shared"
	usersFolder = "users"
	// passable lets others reach what they can name in a folder, and list nothing.
	passable = 0o711
)

// SystemSocket is where commands look for the machine's service.
func SystemSocket() string {
	return cmp.Or(os.Getenv("CROFT_SYSTEM_SOCKET"), "/run/croft/croft.sock")
}

// Sharing is how a home is served to every account of the machine.
type Sharing struct {
	// Socket, if set, is listened on as well as the home's own.
	Socket     string `json:"socket,omitempty"`
	AdminGroup string `json:"admin_group"`
}

// Sharing returns what Share recorded, or nil for a personal home.
func (h Home) Sharing() (*Sharing, error) {
	path := filepath.Join(h.Dir, sharingFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var s Sharing
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, fmt.Errorf("%s is damaged, and `croft serve --shared` writes it again: %w", path, err)
	}
	return &s, nil
}

// Share opens the home to all accounts, and records that for every later server.
func (h Home) Share(s Sharing) error {
	switch {
	case os.Geteuid() != 0:
		return refuse.Errorf("only root can serve a shared home, since tasks run as their owners")
	case filepath.Dir(h.Socket) != h.Dir:
		return refuse.Errorf("a shared home needs a short path on a local disk, and %s is not one; use %s", h.Dir, System)
	case len(s.Socket) > longestSocket:
		return refuse.Errorf("the socket's path %s is longer than %d bytes", s.Socket, longestSocket)
	}
	if err := h.LetThrough(); err != nil {
		return err
	}
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	path := filepath.Join(h.Dir, sharingFile)
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// sharedByRoot reports whether a folder is a shared home that is not the caller's.
func sharedByRoot(dir string) bool {
	var folder, marker syscall.Stat_t
	return os.Geteuid() != 0 && syscall.Lstat(dir, &folder) == nil && folder.Uid == 0 &&
		syscall.Lstat(filepath.Join(dir, sharingFile), &marker) == nil && marker.Uid == 0
}

// Programs is the folder of the copies of croft that runners and deputies run from.
func (h Home) Programs() string { return filepath.Join(h.Dir, "bin") }

// Certificates is the folder of a self-signed certificate, which all may copy, and of its key.
func (h Home) Certificates() string { return filepath.Join(h.Dir, "tls") }

// LetThrough lets other accounts reach their own folders, the programs and the certificate in root's home, and nothing else there.
func (h Home) LetThrough() error {
	if err := Reachable(filepath.Dir(h.Dir)); err != nil {
		return refuse.Errorf("croft's home %s cannot serve other accounts: %w; set CROFT_HOME to a folder such as %s", h.Dir, err, System)
	}
	self, err := os.Stat(h.Dir)
	if err != nil {
		return err
	}
	// Closing up a folder that has other uses, such as /srv or /tmp, would break them.
	inUse := refuse.Errorf("%s is open to other accounts and seems to have other uses; give croft a folder of its own, such as %s", h.Dir, System)
	if self.Mode()&0o022 != 0 {
		return inUse
	}
	entries, err := os.ReadDir(h.Dir)
	if err != nil {
		return err
	}
	open := []string{h.Programs(), filepath.Join(h.Dir, usersFolder)}
	for _, entry := range entries {
		path := filepath.Join(h.Dir, entry.Name())
		info, err := entry.Info()
		if err != nil || !info.Mode().IsRegular() && !info.IsDir() || info.Mode().Perm()&0o077 == 0 || slices.Contains(open, path) || path == h.Certificates() {
			continue
		}
		if self.Mode()&0o044 != 0 {
			return inUse
		}
		if err := os.Chmod(path, info.Mode().Perm()&0o700); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, dir := range append(open, h.Dir) {
		if err := errors.Join(os.MkdirAll(dir, passable), os.Chmod(dir, passable)); err != nil {
			return err
		}
	}
	return nil
}

// Reachable checks that every account can pass through a folder, and that none
// but root can replace what root keeps there. The path has no links in it.
func Reachable(dir string) error {
	for ; ; dir = filepath.Dir(dir) {
		var stat syscall.Stat_t
		switch err := syscall.Lstat(dir, &stat); {
		case err != nil:
			return &fs.PathError{Op: "stat", Path: dir, Err: err}
		case stat.Uid != 0 || stat.Mode&0o022 != 0 && stat.Mode&syscall.S_ISVTX == 0:
			return fmt.Errorf("others than root can change %s", dir)
		case stat.Mode&0o001 == 0:
			return fmt.Errorf("they cannot pass through %s", dir)
		case dir == "/":
			return nil
		}
	}
}

// Of is the folder that is an account's own home inside this one. The account
// controls all that is in it, so root never opens anything there.
func (h Home) Of(uid int) string { return filepath.Join(h.Dir, usersFolder, strconv.Itoa(uid)) }

// Accounts lists those that have a folder.
func (h Home) Accounts() (uids []int) {
	entries, _ := os.ReadDir(filepath.Join(h.Dir, usersFolder))
	for _, entry := range entries {
		if uid, err := strconv.Atoi(entry.Name()); err == nil {
			uids = append(uids, uid)
		}
	}
	return uids
}

// MakeFor makes an account's folder, which it can fill but not replace, and closes it to others again.
func (h Home) MakeFor(uid, gid int) error {
	dir := h.Of(uid)
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return errors.Join(os.Chown(dir, uid, gid), os.Chmod(dir, 0o700))
}
