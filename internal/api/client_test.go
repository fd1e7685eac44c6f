package api

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/croft/croft/internal/core/refuse"
)

func TestServersAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"https://farm.example:8443/": "https://farm.example:8443", " HTTPS://farm.example/croft/v1/ ": "https://farm.example/croft",
		"http://localhost:1": "http://localhost:1", "http://[::1]:7": "http://[::1]:7", "unix:///run/a b.sock": "unix:///run/a b.sock",
	} {
		if e, err := ParseEndpoint(address); err != nil || e.Name != want {
			t.Errorf("%q: got %q, %v", address, e.Name, err)
		}
	}
	for address, want := range map[string]string{
		"farm.example:8443": "not a server's", "ftp://farm.example": "not a server's", "https://": "not a server's", "unix://here": "not a server's",
		"https://farm.example:99999": "not a server's", "http://farm.example": "in clear", "http://127.0.0.1.farm.example": "in clear",
		"http://0.0.0.0:1": "in clear", "https://me:hunter2@farm.example": "CROFT_TOKEN", "https://farm.example?token=hunter2": "CROFT_TOKEN",
	} {
		if _, err := ParseEndpoint(address); !refuse.Is(err) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", address, err, want)
		}
	}
}

func clientAt(t *testing.T, e Endpoint) *Client {
	c := NewClientOf(func() (Endpoint, error) { return e, nil })
	t.Cleanup(c.Close)
	return c
}

func TestClientSaysWhatIsWrong(t *testing.T) {
	var tokensSeen atomic.Int32
	answer := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != "" {
			tokensSeen.Add(1)
		}
		switch req.URL.Path {
		case "/moved/v1/status":
			http.Redirect(w, req, "/v1/status", http.StatusTemporaryRedirect)
		case "/page/v1/status":
			_, _ = io.WriteString(w, "<html>")
		case "/old/v1/status":
			writeJSON(w, http.StatusBadRequest, Problem{`reading the request: json: unknown field "secret"`})
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	secure, plain, gone := httptest.NewUnstartedServer(answer), httptest.NewServer(answer), httptest.NewServer(answer)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	defer plain.Close()
	gone.Close()
	roots := x509.NewCertPool()
	roots.AddCert(secure.Certificate())
	for _, c := range []struct {
		Endpoint
		want   string
		tokens int32
	}{
		{Endpoint{Name: secure.URL, Token: "t"}, "CROFT_CA_FILE", 0},
		{Endpoint{Name: strings.Replace(secure.URL, "127.0.0.1", "localhost", 1), Token: "t", Roots: roots}, "is not valid", 0},
		{Endpoint{Name: strings.Replace(plain.URL, "http", "https", 1), Token: "t"}, "does not speak TLS", 0},
		{Endpoint{Name: strings.Replace(secure.URL, "https", "http", 1), Token: "t"}, "https://", 0},
		{Endpoint{Name: secure.URL, Roots: roots}, "needs a token", 0},
		{Endpoint{Name: secure.URL, Token: "t", Roots: roots}, "revoked", 1},
		{Endpoint{Name: plain.URL + "/moved", Token: "t"}, "follows no redirect", 1},
		{Endpoint{Name: plain.URL + "/page"}, "not that of a croft server", 0},
		{Endpoint{Name: plain.URL + "/old"}, "an older croft", 0},
		{Endpoint{Name: gone.URL}, "does not answer", 0},
	} {
		_, err := clientAt(t, c.Endpoint).Status(t.Context(), false)
		if seen := tokensSeen.Swap(0); err == nil || !strings.Contains(err.Error(), c.want) || seen != c.tokens {
			t.Errorf("%s: got %v after %d tokens, want %q after %d", c.Name, err, seen, c.want, c.tokens)
		}
	}
}

func TestClientWaitsOutLimitsAndRestarts(t *testing.T) {
	var calls atomic.Int32
	answer := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if asked, _ := io.ReadAll(req.Body); calls.Add(1) <= 2 || string(asked) != `{"kill":true}` {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		_, _ = io.WriteString(w, `{"id":"7"}`)
	})
	first := httptest.NewServer(answer)
	defer first.Close()
	var refusals atomic.Int32
	c := clientAt(t, Endpoint{Name: "unix:///restarting", Dial: func(ctx context.Context) (net.Conn, error) {
		if refusals.Add(-1) >= 0 {
			return nil, errors.New("connection refused")
		}
		return (&net.Dialer{}).DialContext(ctx, "tcp", first.Listener.Addr().String())
	}})
	for _, down := range []int32{0, 3} {
		c.Close()
		refusals.Store(down)
		if j, err := c.Cancel(t.Context(), "7", Cancel{Kill: true}); err != nil || j.ID != "7" {
			t.Fatalf("got %+v, %v", j, err)
		}
	}
	if calls.Load() != 4 {
		t.Errorf("the server got %d calls, want 4", calls.Load())
	}
}
