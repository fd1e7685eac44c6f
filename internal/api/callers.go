package api

import (
	"net"
	"net/http"
	"sync"

	"github.com/croft/croft/internal/core/ledger"
)

// mostConnected bounds one account's connections to the socket. One that sends nothing is no request, and yet takes a descriptor.
const mostConnected = 2 * mostOpen

// callers counts other accounts' connections to the socket.
type callers struct {
	mu     sync.Mutex
	owners map[net.Conn]ledger.Owner
	counts map[ledger.Owner]int
}

func (c *callers) track(conn net.Conn, state http.ConnState) {
	switch state { //nolint:exhaustive // the others change no count
	case http.StateNew:
		if peer, known := peerOf(conn); known && peer != ownAccount() && !c.enter(conn, peer) {
			_ = conn.Close() // the server finds that it is closed
		}
	case http.StateClosed, http.StateHijacked:
		c.leave(conn)
	}
}

func (c *callers) enter(conn net.Conn, owner ledger.Owner) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.owners == nil {
		c.owners, c.counts = map[net.Conn]ledger.Owner{}, map[ledger.Owner]int{}
	}
	if c.counts[owner] == mostConnected {
		return false
	}
	c.owners[conn] = owner
	c.counts[owner]++
	return true
}

func (c *callers) leave(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if owner, counted := c.owners[conn]; counted {
		delete(c.owners, conn)
		c.counts[owner]--
	}
}
