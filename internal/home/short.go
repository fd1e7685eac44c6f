package home

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// ShortSocket gives a private path on local disk for a socket, the same for the same purpose.
func ShortSocket(purpose string) (string, error) {
	// Not TMPDIR or XDG_RUNTIME_DIR, which differ between a user's sessions.
	local, err := privateFolder(fmt.Sprintf("/tmp/croft-%d", os.Geteuid()))
	digest := sha256.Sum256([]byte(purpose))
	return filepath.Join(local, fmt.Sprintf("%x.sock", digest[:12])), err
}

// privateFolder returns this user's folder of that name or, since anyone may have taken the name first, of that name and a number.
func privateFolder(stem string) (string, error) {
	if _, err := ownFolder(stem); err == nil {
		return stem, closed(stem)
	}
	numbered, _ := filepath.Glob(stem + "-[0-9]*") // the pattern is sound
	for _, dir := range numbered {
		if _, err := ownFolder(dir); err == nil {
			return dir, closed(dir)
		}
	}
	// Processes that race here try the same names in turn, and so agree.
	for dir, n := stem, 1; ; dir, n = fmt.Sprintf("%s-%d", stem, n), n+1 {
		made := os.Mkdir(dir, 0o700)
		if made != nil && !errors.Is(made, fs.ErrExist) {
			return dir, made
		}
		if _, err := ownFolder(dir); err == nil || made == nil {
			return dir, closed(dir)
		}
	}
}

func closed(dir string) error {
	stat, err := ownFolder(dir)
	if err == nil && stat.Mode&0o077 != 0 {
		err = fmt.Errorf("%s is open to other users; run chmod 700 on it", dir)
	}
	return err
}
