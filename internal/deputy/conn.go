package deputy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"golang.org/x/sync/semaphore"
)

// Conn is the server's end of one errand. It keeps its deputy from being idle, and is cut when that ends.
type Conn struct {
	*net.UnixConn
	// whose is the account's name.
	whose   string
	room    *semaphore.Weighted
	release func()
}

// Close may be called more than once.
func (c *Conn) Close() error {
	c.release()
	return c.UnixConn.Close()
}

// exchange names an errand, sends its request, and reads the first reply.
func exchange[Out, In any](ctx context.Context, conn *Conn, name string, in In) (out Out, err error) {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err = errors.Join(send(conn, name), send(conn, in)); err != nil {
		err = conn.broken(ctx, err)
	} else {
		out, err = next[Out](ctx, conn)
	}
	if !stop() {
		return out, ctx.Err()
	}
	return out, err
}

// next reads a reply.
func next[Out any](ctx context.Context, conn *Conn) (Out, error) {
	r, err := receive[reply[Out]](ctx, conn, conn.room)
	if err != nil {
		var none Out
		return none, conn.broken(ctx, err)
	}
	return r.Value, r.err()
}

// errCut is inside the error of an errand whose deputy ended before it answered.
var errCut = errors.New("ended before it answered")

func (c *Conn) broken(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	for _, cut := range []error{io.EOF, io.ErrUnexpectedEOF, net.ErrClosed, syscall.EPIPE, syscall.ECONNRESET} {
		if errors.Is(err, cut) {
			return fmt.Errorf("the deputy of %s %w", c.whose, errCut)
		}
	}
	return fmt.Errorf("the deputy of %s: %s", c.whose, clip(err.Error(), longestError))
}
