package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"time"
)

const (
	// bodyPatience is the longest wait for more of a body. What arrives earns it back, a second for each slowestBody bytes.
	bodyPatience = 30 * time.Second
	slowestBody  = 16 << 10
)

// pacedBody gives up on a caller who stalls or trickles. Only time spent waiting for them counts.
type pacedBody struct {
	io.ReadCloser
	ctx    context.Context
	conn   *http.ResponseController
	credit time.Duration
	// charge, if set, is told of the bytes that arrive, and may refuse them.
	charge func(int) error
	// end is kept because net/http takes the connection's deadline back at the body's end.
	end error
}

func (b *pacedBody) Read(p []byte) (n int, err error) {
	if b.end == nil {
		b.end = b.ctx.Err()
	}
	if b.end != nil {
		return 0, b.end
	}
	began := time.Now()
	_ = b.conn.SetReadDeadline(began.Add(b.credit)) // it is closed, or no connection
	n, b.end = b.ReadCloser.Read(p)
	b.credit = min(bodyPatience, b.credit-time.Since(began)+time.Duration(n)*time.Second/slowestBody)
	if errors.Is(b.end, os.ErrDeadlineExceeded) {
		b.end = failure(http.StatusRequestTimeout, "the request came too slowly")
	}
	if b.charge != nil {
		if err := b.charge(n); err != nil {
			n, b.end = 0, err
		}
	}
	return n, b.end
}
