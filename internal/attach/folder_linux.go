package attach

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// createWhole writes a file that has no name until it is complete. It fails if the name is taken, or
// if the file system cannot do this.
func createWhole(top descriptor, name string, data []byte) error {
	fd, err := openFD(top, parent(name), unix.O_WRONLY|unix.O_TMPFILE, 0o600)
	if err != nil {
		return err
	}
	defer closeQuietly(fd)
	if _, err := fd.Write(data); err != nil {
		return err
	}
	if unix.Linkat(int(fd), "", int(top), name, unix.AT_EMPTY_PATH) == nil { // needs privilege before Linux 6.10
		return nil
	}
	return unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(int(fd)), int(top), name, unix.AT_SYMLINK_FOLLOW)
}
