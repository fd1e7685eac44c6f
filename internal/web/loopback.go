package web

import (
	"errors"
	"net"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/net/netutil"

	"github.com/croft/croft/internal/core/refuse"
)

const (
	// lowestPort keeps a root server from taking, for a user, a port that they could not.
	lowestPort  = 1024
	highestPort = 65535
	// mostConnections keeps any account from using up the server's files without logging in.
	mostConnections = 1024
	mostPorts       = 16
)

// loopback opens ports on demand. They close with the server.
type loopback struct {
	serve     func(net.Listener) error
	listening sync.Mutex
	addresses []*net.TCPAddr
}

// Listen implements api.Dashboard.
func (l *loopback) Listen(port int) (string, error) {
	l.listening.Lock()
	defer l.listening.Unlock()
	switch at := slices.IndexFunc(l.addresses, func(a *net.TCPAddr) bool { return port == 0 || a.Port == port }); {
	case at >= 0:
		return l.addresses[at].String(), nil
	case port != 0 && (port < lowestPort || port > highestPort):
		return "", refuse.Errorf("the port must be from %d to %d, not %d", lowestPort, highestPort, port)
	case len(l.addresses) >= mostPorts:
		return "", refuse.Errorf("the dashboard is on %d ports already; leave the port out to use %d", mostPorts, l.addresses[0].Port)
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if errors.Is(err, syscall.EADDRINUSE) {
		return "", refuse.Errorf("port %d is in use; choose another, or leave the port out", port)
	} else if err != nil {
		return "", err
	}
	address, _ := listener.Addr().(*net.TCPAddr)
	l.addresses = append(l.addresses, address)
	go l.serve(netutil.LimitListener(listener, mostConnections)) //nolint:errcheck // it ends only with the server
	return address.String(), nil
}
