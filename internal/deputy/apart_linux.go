package deputy

import (
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"
)

// startApart starts a command without the server's session keyring, which a change of user would leave in its reach.
func startApart(cmd *exec.Cmd) error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with its keyring
		// Where keyrings are forbidden, as in a container, the command cannot use one either.
		_, _ = unix.KeyctlInt(unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0, 0, 0)
		started <- cmd.Start()
	}()
	return <-started
}
