package runner

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/runner/spool"
)

// BellFD is the descriptor on which a runner inherits its doorbell, a stream
// socket. The server first names a spool on it. After that each side writes a
// byte when it has written to the spool. Those only save polling, which both
// sides fall back on when the bell breaks.
const BellFD = 3

// Assign tells a runner, over its bell, which spool to serve.
func Assign(bell io.Writer, dir spool.Dir) error {
	_, err := bell.Write(append([]byte(dir), 0))
	return err
}

// awaitAssignment returns no spool, and no error, if the bell is closed first.
// A ring that it swallows is not missed, since a runner begins by reading its inbox.
func awaitAssignment() (spool.Dir, error) {
	var message []byte
	var buffer [512]byte
	for {
		n, err := unix.Read(BellFD, buffer[:])
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return "", fmt.Errorf("this command is for croft's own use: %w", err)
		case n == 0:
			return "", nil
		}
		message = append(message, buffer[:n]...)
		if dir, _, whole := bytes.Cut(message, []byte{0}); whole {
			return spool.Dir(dir), nil
		}
	}
}
