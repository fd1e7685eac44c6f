package runner

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Rendezvous ports lie below torchrun's default of 29500, and below those that the kernel hands out.
	firstPort = 20000
	portCount = 9000
	// portSpacing keeps allocations apart, since some launchers also use the next few ports.
	portSpacing = 10
	// portTrust is how long a port is taken to stay free. A check can only ever speak for the past.
	portTrust = 20 * time.Millisecond
)

// ports finds each task a port that nothing on this machine listens on.
type ports struct {
	index   int
	checked time.Time
}

func newPorts(seed int64) ports { return ports{index: int(seed * portSpacing % portCount)} }

func (p *ports) free() int {
	if time.Since(p.checked) > portTrust {
		for tries := 0; tries < portCount && portInUse(firstPort+p.index); tries++ {
			p.index = (p.index + 1) % portCount
		}
		p.checked = time.Now()
	}
	return firstPort + p.index
}

func portInUse(port int) bool {
	// A process forked meanwhile would keep the port.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd) //nolint:errcheck // nothing was sent
	return errors.Is(unix.Bind(fd, &unix.SockaddrInet4{Port: port}), unix.EADDRINUSE)
}
