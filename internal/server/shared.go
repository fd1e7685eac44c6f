package server

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/home"
)

// share returns how the home is shared, or nil if it is not. What is asked for is recorded; without that, the record holds.
func share(h home.Home, asked *home.Sharing) (sharing *home.Sharing, err error) {
	if sharing = asked; asked == nil {
		if sharing, err = h.Sharing(); sharing == nil {
			return nil, err
		}
	}
	sharing.AdminGroup = cmp.Or(sharing.AdminGroup, home.DefaultAdminGroup)
	if sharing.Socket != "" && sharing.Socket != h.Socket && os.Geteuid() == 0 {
		if err := makeWayFor(sharing.Socket); err != nil {
			return nil, refuse.Errorf("the socket %s cannot be used: %w", sharing.Socket, err)
		}
	}
	return sharing, h.Share(*sharing)
}

// makeWayFor makes a socket's folder, and checks that nobody but root could put another socket in its place.
func makeWayFor(socket string) error {
	dir := filepath.Dir(socket)
	if err := os.Mkdir(dir, 0o755); err == nil {
		if err := os.Chmod(dir, 0o755); err != nil {
			return err
		}
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	if err := home.Reachable(dir); err != nil {
		return fmt.Errorf("it is for all accounts, and %w", err)
	}
	if info, err := os.Lstat(socket); err == nil && info.Mode().Type() != fs.ModeSocket {
		return errors.New("a file has that name")
	}
	if conn, err := net.Dial("unix", socket); err == nil {
		return errors.Join(errors.New("another server is listening there"), conn.Close())
	}
	return nil
}

// sockets returns where a server listens, and the mode that says who may connect.
func sockets(h home.Home, sharing *home.Sharing) (paths []string, mode fs.FileMode) {
	switch {
	case sharing == nil:
		return []string{h.Socket}, 0o600
	case sharing.Socket == "" || sharing.Socket == h.Socket:
		return []string{h.Socket}, 0o666
	}
	return []string{sharing.Socket, h.Socket}, 0o666
}
