package durable

import (
	"os"

	"golang.org/x/sys/unix"
)

// FileSystem flushes all that was written to an open file's file system, which is far quicker than file by file.
func FileSystem(fd int) error { return os.NewSyscallError("syncfs", unix.Syncfs(fd)) }
