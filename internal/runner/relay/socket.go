package relay

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/croft/croft/internal/core/terminal"
	"github.com/croft/croft/internal/runner/spool"
)

const (
	// longestPath is what a socket's address holds on every system.
	longestPath = 103
	// largestMessage allows for a full buffer in the smallest pieces.
	largestMessage = 4 << 20
	callTime       = 3 * terminal.LongestWait
)

// atSocket calls f with the address of a spool's socket, which only the spool's owner can reach.
func atSocket[T any](dir spool.Dir, f func(*net.UnixAddr) (T, error)) (result T, err error) {
	path := dir.Terminal()
	if len(path) > longestPath {
		folder, err := os.Open(string(dir))
		if err != nil {
			return result, err
		}
		defer folder.Close() //nolint:errcheck // only read
		path = fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), filepath.Base(path))
	}
	return f(&net.UnixAddr{Name: path, Net: "unix"})
}

// Call makes one Ask of a spool's runner.
func Call(ctx context.Context, dir spool.Dir, ask terminal.Ask) (reply terminal.Reply, err error) {
	conn, err := atSocket(dir, func(at *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, at) })
	if err != nil {
		return reply, fmt.Errorf("its runner does not answer: %w", err)
	}
	defer conn.Close() //nolint:errcheck // the reply says what arrived
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err = cmp.Or(conn.SetDeadline(time.Now().Add(callTime)), json.NewEncoder(conn).Encode(ask)); err == nil {
		err = json.NewDecoder(io.LimitReader(conn, largestMessage)).Decode(&reply)
	}
	if err != nil {
		return terminal.Reply{}, cmp.Or(ctx.Err(), fmt.Errorf("its runner stopped answering: %w", err))
	}
	return reply, nil
}

func (r *Relay) listen() (err error) {
	r.listener, err = atSocket(r.dir, func(at *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", at) })
	if err != nil {
		return fmt.Errorf("making the socket for its terminal: %w", err)
	}
	r.listener.SetUnlinkOnClose(false)
	r.calls.Go(func() {
		for {
			conn, err := r.listener.Accept()
			if err != nil {
				return
			}
			r.calls.Go(func() { r.serve(conn) })
		}
	})
	return nil
}

func (r *Relay) serve(conn net.Conn) {
	defer conn.Close() //nolint:errcheck // the caller asks again
	var ask terminal.Ask
	if cmp.Or(conn.SetDeadline(time.Now().Add(callTime)), json.NewDecoder(io.LimitReader(conn, largestMessage)).Decode(&ask)) == nil && ask.Validate() == nil {
		_ = json.NewEncoder(conn).Encode(r.answer(ask))
	}
}
