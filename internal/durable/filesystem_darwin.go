package durable

import (
	"os"

	"golang.org/x/sys/unix"
)

// FileSystem flushes every file system, since macOS cannot flush one.
func FileSystem(int) error { return os.NewSyscallError("sync", unix.Sync()) }
