package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/sleep"
)

const (
	// reconnects is how many connections in a row may be cut before a call fails.
	reconnects     = 20
	reconnectPause = 20 * time.Millisecond
	longestPause   = 3 * time.Second
	// restartTime is how long a server that has answered may then be down, or ask for a slower pace.
	restartTime    = 2 * time.Minute
	largestProblem = 1 << 20
)

// errCut marks a call that may or may not have been carried out.
var errCut = errors.New("the connection to the server was cut")

// errStopping marks a call that a server on its way out did not carry out.
var errStopping = fmt.Errorf("%w: it is shutting down", errCut)

// link carries requests to one endpoint.
type link struct {
	Endpoint
	transport *http.Transport
	// answered is set once the server has. From then on, its being down is taken for a restart.
	answered atomic.Bool
	waiting  func(reason string)
}

// RoundTrip adds the token, and waits out a restart or a rate limit. If it cannot then send the body again, that is errCut.
func (l *link) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, began, told := req.Context(), time.Now(), false
	if l.Token != "" {
		req = req.Clone(ctx)
		req.Header.Set("Authorization", "Bearer "+l.Token)
	}
	for try := 0; ; try++ {
		reply, err := l.transport.RoundTrip(req)
		pause, reason := l.pause(try), "the server does not answer"
		if err != nil {
			if err = l.explain(ctx, err); !errors.Is(err, ErrDown) || !l.answered.Load() || time.Since(began) > restartTime {
				return nil, err
			}
		} else {
			l.answered.Store(true)
			seconds, _ := strconv.ParseUint(reply.Header.Get("Retry-After"), 10, 16) // or else the usual pause
			pause, reason = max(pause, time.Duration(seconds)*time.Second), "the server asks for a slower pace"
			if reply.StatusCode != http.StatusTooManyRequests || time.Since(began)+pause > restartTime {
				return reply, nil
			}
			_ = l.problem(reply)       // reads and closes it
			pause += rand.N(pause / 2) // so that those who were turned away together do not return together
		}
		if !told && l.waiting != nil && time.Since(began) > longestPause {
			told = true
			l.waiting(reason)
		}
		if err := sleep.For(ctx, pause); err != nil {
			return nil, err
		}
		if req.GetBody != nil {
			req = req.Clone(ctx)
			req.Body, _ = req.GetBody() // it is in memory
		} else if req.Body != nil {
			return nil, fmt.Errorf("%w: %s", errCut, reason)
		}
	}
}

// pause is how long to wait after some tries in a row have failed.
func (l *link) pause(tries int) time.Duration {
	if l.Name == "" { // the next dial starts the server
		return reconnectPause
	}
	return min(longestPause, reconnectPause<<min(tries, reconnects))
}

// problem closes a reply that is no success, and returns what it says.
func (l *link) problem(reply *http.Response) error {
	defer reply.Body.Close() //nolint:errcheck // only read
	var problem Problem
	unread := json.NewDecoder(io.LimitReader(reply.Body, largestProblem)).Decode(&problem) != nil || problem.Error == ""
	switch status := reply.StatusCode; {
	case status == http.StatusServiceUnavailable:
		return errStopping
	case status == http.StatusUnauthorized && l.Token == "":
		return refuse.Errorf("the server at %s needs a token; set CROFT_TOKEN to one that `croft token create` made there", l.Name)
	case status == http.StatusUnauthorized:
		return refuse.Errorf("the server at %s refused the token: %s", l.Name, cmp.Or(problem.Error, "it may have been revoked, or have expired"))
	case status >= 300 && status < 400:
		return fmt.Errorf("%s redirects to %.200q, and croft follows no redirect; if that is the server, set CROFT_SERVER to it", l.Name, reply.Header.Get("Location"))
	case unread && (status == http.StatusBadGateway || status == http.StatusGatewayTimeout):
		return fmt.Errorf("%w: a proxy answered %s", errCut, reply.Status)
	case unread && l.Name == "":
		return fmt.Errorf("the server answered %s; if croft was upgraded, run `croft shutdown` and try again", reply.Status)
	case unread:
		return fmt.Errorf("%s answered %s; check that the address, with its https:// or http://, is that of a croft server as new as this command", l.Name, reply.Status)
	case status == http.StatusBadRequest && strings.Contains(problem.Error, "json: unknown field"):
		mend := "have it upgraded"
		if l.Name == "" {
			mend = "`croft shutdown` replaces it without stopping tasks"
		}
		return refuse.Errorf("the server is an older croft, which cannot do this (%s); %s", problem.Error, mend)
	case status == http.StatusGone || status == http.StatusUnprocessableEntity:
		return attach.Failure(status, problem.Error)
	case status == http.StatusPreconditionRequired:
		return ErrNotPortable
	case status == http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusForbidden || status == http.StatusRequestEntityTooLarge:
		return refuse.Wrap(errors.New(problem.Error))
	}
	return errors.New(problem.Error)
}

func cut(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w: %w", errCut, err)
}
