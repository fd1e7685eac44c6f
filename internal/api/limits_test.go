package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/croft/croft/internal/core/team"
)

func TestRateIsLimitedForEachAccount(t *testing.T) {
	r := newRig(t, Limits{Requests: 1, FailedLogins: 2})
	exhaust := func(who login, before int) {
		t.Helper()
		for i := range 100 {
			reply := r.send(who, "GET /v1/whoami", nil)
			if reply.Code == http.StatusTooManyRequests && i >= 2 && reply.Header().Get("Retry-After") != "" {
				return
			} else if reply.Code != before {
				t.Fatalf("request %d: %d %v", i, reply.Code, reply.Header())
			}
		}
		t.Fatal("there is no limit")
	}
	exhaust(r.as(r.alice, team.User), 200)
	exhaust(bearing("wrong"), 401)
	exhaust(onSocket(r.bob), 200)
	r.expect(200, "", r.as(r.alice, team.Viewer), "GET /v1/whoami", "")
	r.expect(401, "", func(req *http.Request) *http.Request {
		req.RemoteAddr = "192.0.2.2:1"
		return bearing("wrong")(req)
	}, "GET /v1/whoami", "")
	for range 100 {
		r.expect(200, "", serverItself(), "GET /v1/whoami", "")
		r.expect(200, "", anonymous, "GET /v1/health", "")
	}
}

func TestLimiterHoldsLittle(t *testing.T) {
	l := newLimiter(Limits{FailedLogins: 1})
	for i := range 2 * mostAddresses {
		if err := l.failLogin(fmt.Sprintf("[2001:db8:%x::1]:1", i)); err != nil || len(l.addresses) > mostAddresses {
			t.Fatalf("address %d of %d: %v", i, len(l.addresses), err)
		}
	}
	if l.failLogin(fmt.Sprintf("[2001:db8:%x::2]:2", 2*mostAddresses-1)) == nil {
		t.Error("another address of one /64 has an allowance of its own")
	}
	var turns []*turn
	enter := func(c team.Caller) *turn {
		turn, err := l.enter(c, true)
		if err != nil {
			t.Fatal(err)
		}
		turns = append(turns, turn)
		return turn
	}
	a, b, c := team.Caller{Owner: 1}, team.Caller{Owner: 2}, team.Caller{Owner: 3}
	if enter(a).hold(heldEach) != nil || enter(a).hold(1) == nil || enter(b).hold(heldEach) != nil || enter(c).hold(smallBody) != nil || enter(c).hold(1) == nil {
		t.Errorf("it holds %d bytes", l.held)
	}
	for range mostOpen - 2 {
		enter(c)
	}
	if _, err := l.enter(c, false); err == nil {
		t.Error("there is no limit on open requests")
	}
	for _, turn := range turns {
		turn.leave()
	}
	if err := enter(c).hold(heldEach); err != nil {
		t.Errorf("once all have left: %v", err)
	}
}

func TestLargeBodiesAreRefused(t *testing.T) {
	r := newRig(t, Limits{})
	alice := onSocket(r.alice)
	promising := func(req *http.Request) *http.Request {
		req.ContentLength = guestBody + 1
		return alice(req)
	}
	if reply := r.send(promising, "POST /v1/jobs", iotest.ErrReader(errors.New("it was read"))); reply.Code != 413 || !strings.Contains(reply.Body.String(), "32") {
		t.Errorf("a promised body: %d %s", reply.Code, reply.Body)
	}
	// A reader of another type has no length, as with chunks.
	for _, text := range []string{`{"name": "` + strings.Repeat("x", smallBody), `{}` + strings.Repeat(" ", smallBody)} {
		if reply := r.send(alice, "POST /v1/tokens", io.MultiReader(strings.NewReader(text))); reply.Code != 413 {
			t.Errorf("a body of unknown length: %d %s", reply.Code, reply.Body)
		}
	}
	r.limits.held = heldInAll
	r.expect(429, "large requests", alice, "POST /v1/jobs", r.submission("j")+strings.Repeat(" ", smallBody))
	r.expect(200, `"id":"1"`, serverItself(), "POST /v1/jobs", r.submission("j")+strings.Repeat(" ", smallBody))
	r.expect(200, `"id":"2"`, alice, "POST /v1/jobs", r.submission("j"))
}

// pipes is a listener within the process, whose deadlines follow a test's clock.
type pipes struct {
	net.Listener
	conns chan net.Conn
}

func (p pipes) Close() error { return nil }

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func TestSlowCallersAreDroppedButStreamsAreNot(t *testing.T) {
	const head = "POST %s HTTP/1.1\r\nHost: h\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
	for _, c := range []struct {
		first, each string
		times       int
		want        string
	}{
		{"GET /v1/health HTTP/1.1\r\n", "A: b\r\n", 1000, ""},
		{fmt.Sprintf(head, "/wait", 0), "", 0, "an hour later"},
		{fmt.Sprintf(head, "/wait", 1000), " ", 1000, "408"},
		{strings.Replace(fmt.Sprintf(head, "/unknown", 1000), "close", "keep-alive", 1), " ", 1000, "404"},
		{fmt.Sprintf(head, "/wait", 50*slowestBody), strings.Repeat(" ", slowestBody), 50, "an hour later"},
	} {
		synctest.Test(t, func(t *testing.T) {
			server, listener := NewServer(Config{}), pipes{conns: make(chan net.Conn)}
			server.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
				return context.WithValue(ctx, peerKey{}, ownAccount())
			}
			server.Handler = server.Handler.(gate).guard([]route{takes("POST /wait", "", users, func(req *http.Request, _ none) (string, error) {
				time.Sleep(time.Hour)
				return "an hour later", req.Context().Err()
			})})
			go server.Serve(listener) //nolint:errcheck // it ends with the listener
			ours, theirs := net.Pipe()
			listener.conns <- theirs
			close(listener.conns)
			sent := make(chan int)
			go func() {
				n := 0
				for _, err := io.WriteString(ours, c.first); err == nil && n < c.times; n++ {
					time.Sleep(time.Second)
					_, err = io.WriteString(ours, c.each)
				}
				sent <- n
			}()
			reply, _ := io.ReadAll(ours) // it may be cut
			if n := <-sent; n > 60 || !strings.Contains(string(reply), c.want) {
				t.Errorf("%q: after %d s the reply is %q", c.first, n, reply)
			}
		})
	}
}
