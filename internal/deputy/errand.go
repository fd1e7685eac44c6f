// Package deputy is how a server that runs as root acts for other accounts
// without opening a path that they control or running their text. For each it
// starts a deputy: croft running as that account, with a home of its own.
//
// The server hands a deputy one end of a new socket pair for each errand, so
// closing its end cancels the errand. An account can kill, stop or replace its
// deputy, so replies are bounded, and are believed only of that account's own jobs.
package deputy

import (
	"context"
	"io"
	"net"

	"github.com/croft/croft/internal/core/ledger"
)

// Errand is a Call or a Stream. A deputy runs those that Main is given.
type Errand interface {
	name() string
	// run reads the request from a connection, and answers it.
	run(ctx context.Context, desk *Desk, conn *net.UnixConn)
}

// Call is a function that runs as an owner. In and Out travel as JSON.
type Call[In, Out any] struct {
	Name string
	Do   func(ctx context.Context, desk *Desk, in In) (Out, error)
	// Always runs it also for an account that is locked or deleted, as tidying up needs.
	Always bool
}

// Ask runs the call as an owner: in this process for the server's own account. A refusal stays one.
// A deputy may never answer, so ctx should have an end.
func (c Call[In, Out]) Ask(ctx context.Context, pool *Pool, owner ledger.Owner, in In) (out Out, err error) {
	if pool.IsOwn(owner) {
		return c.Do(ctx, pool.own, in)
	}
	conn, err := pool.dial(ctx, owner, c.Always)
	if err != nil {
		return out, err
	}
	defer conn.Close() //nolint:errcheck // the reply says how it went
	return exchange[Out](ctx, conn, c.Name, in)
}

func (c Call[In, Out]) name() string { return c.Name }

func (c Call[In, Out]) run(ctx context.Context, desk *Desk, conn *net.UnixConn) {
	var out Out
	in, err := receive[In](ctx, conn, nil)
	if err == nil {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			_, _ = io.Copy(io.Discard, conn) // it ends when either side closes
			cancel()
		}()
		out, err = c.Do(ctx, desk, in)
	}
	_ = send(conn, replyOf(out, err)) // the server has gone, or will ask again
}

// Stream is a two-way flow of bytes with a function that runs as an owner.
type Stream[In any] struct {
	Name string
	// Open's error is Dial's. Otherwise serve is called once, and the connection is closed when
	// it returns. ctx ends only after that, so serve learns of the caller's leaving from the connection.
	Open func(ctx context.Context, desk *Desk, in In) (serve func(*net.UnixConn), err error)
	// Always is as for a Call.
	Always bool
}

// Dial opens the stream as an owner. ctx bounds only the opening. The caller
// closes the connection, and trusts nothing that it reads from it.
func (s Stream[In]) Dial(ctx context.Context, pool *Pool, owner ledger.Owner, in In) (conn *Conn, err error) {
	if pool.IsOwn(owner) {
		conn, err = pool.dialOwn(s)
	} else {
		conn, err = pool.dial(ctx, owner, s.Always)
	}
	if err != nil {
		return nil, err
	}
	if _, err := exchange[struct{}](ctx, conn, s.Name, in); err != nil {
		_ = conn.Close() // err says more
		return nil, err
	}
	return conn, nil
}

func (s Stream[In]) name() string { return s.Name }

func (s Stream[In]) run(ctx context.Context, desk *Desk, conn *net.UnixConn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var serve func(*net.UnixConn)
	in, err := receive[In](ctx, conn, nil)
	if err == nil {
		serve, err = s.Open(ctx, desk, in)
	}
	_ = send(conn, replyOf(struct{}{}, err)) // serve finds out that the server has gone, and tidies up
	if err == nil {
		serve(conn)
	}
}
