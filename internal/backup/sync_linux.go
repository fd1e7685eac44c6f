package backup

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// syncFileSystem flushes all that was written to a folder's file system, which is far quicker than file by file.
func syncFileSystem(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(os.NewSyscallError("syncfs", unix.Syncfs(int(folder.Fd()))), folder.Close())
}
