package proctree

import (
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Files of /proc and of cgroups are used through bare descriptors, because
// os.File would register each with the poller, on the path of every task.

const noFD = -1

func openFD(path string, flags int) (int, error) {
	for {
		fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return noFD, &fs.PathError{Op: "open", Path: path, Err: err}
		}
		return fd, nil
	}
}

func closeFD(fd *int) {
	if *fd != noFD {
		_ = unix.Close(*fd)
		*fd = noFD
	}
}

// readFD reads a whole file from its start, however often it has been read.
func readFD(fd int) (string, error) {
	buf := make([]byte, 0, 2048)
	for {
		buf = slices.Grow(buf, 512)
		n, err := unix.Pread(fd, buf[len(buf):cap(buf)], int64(len(buf)))
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return "", err
		case n == 0:
			return string(buf), nil
		default:
			buf = buf[:len(buf)+n]
		}
	}
}

func readFile(path string) (string, error) {
	fd, err := openFD(path, unix.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer closeFD(&fd)
	return readFD(fd)
}

// readWords returns the words of a file, or none if it cannot be read.
func readWords(path string) []string {
	text, _ := readFile(path)
	return strings.Fields(text)
}

func writeFile(path, text string) error {
	fd, err := openFD(path, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer closeFD(&fd)
	if _, err := unix.Write(fd, []byte(text)); err != nil {
		return &fs.PathError{Op: "write", Path: path, Err: err}
	}
	return nil
}

// wordsAfter returns the rest of the first line that starts with key.
func wordsAfter(text, key string) []string {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, key); ok {
			return strings.Fields(rest)
		}
	}
	return nil
}

// numberAfter returns the number that follows key at the start of a line.
func numberAfter(text, key string) (int64, bool) {
	words := wordsAfter(text, key)
	if len(words) == 0 {
		return 0, false
	}
	n, err := strconv.ParseInt(words[0], 10, 64)
	return n, err == nil
}

// parsePids keeps the words that are pids. A cgroup lists a process of another
// pid namespace as 0, which kill(2) would take for the caller's own group.
func parsePids(words []string) []int {
	var pids []int
	for _, w := range words {
		if pid, err := strconv.Atoi(w); err == nil && pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// gone reports whether err means that the process or file no longer exists.
func gone(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) }
