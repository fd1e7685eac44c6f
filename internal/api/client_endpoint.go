package api

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/croft/croft/internal/core/refuse"
)

// connectTime is how long a server has to accept a connection, and again to show its certificate.
const connectTime = 10 * time.Second

// Endpoint is how to reach a server.
type Endpoint struct {
	// Name is the address of a server that someone else starts, and is empty for one that Dial starts by itself.
	Name string
	// Dial connects to a socket on this machine. It is nil for a server on a network, whose Name is its URL.
	Dial  func(context.Context) (net.Conn, error)
	Token string
	// Roots, if not nil, are trusted in place of the system's authorities.
	Roots *x509.CertPool
}

// Networked reports whether the server may be on another machine.
func (e Endpoint) Networked() bool { return e.Dial == nil }

// SocketEndpoint is the server that listens at a path.
func SocketEndpoint(path string) Endpoint {
	return Endpoint{Name: "unix://" + path, Dial: func(ctx context.Context) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "unix", path)
	}}
}

// ParseEndpoint reads a server's address. Its error is a refusal, which never repeats a password.
func ParseEndpoint(address string) (Endpoint, error) {
	const forms = "write https://HOST:PORT, http://127.0.0.1:PORT or unix:///PATH"
	address = strings.TrimSpace(address)
	if path, ok := strings.CutPrefix(address, "unix://"); ok && strings.HasPrefix(path, "/") {
		return SocketEndpoint(path), nil
	}
	u, err := url.Parse(address)
	switch {
	case strings.ContainsAny(address, "@?#"):
		return Endpoint{}, refuse.Errorf("it has a user, a query or a fragment in it; %s, and put a token in CROFT_TOKEN", forms)
	case err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || !isPort(u.Port()):
		return Endpoint{}, refuse.Errorf("%.100q is not a server's address; %s", address, forms)
	case u.Scheme == "http" && !isLoopback(u.Hostname()):
		return Endpoint{}, refuse.Errorf("%.100q would carry the token in clear; use https://%s", address, u.Host)
	}
	return Endpoint{Name: strings.TrimSuffix(strings.TrimRight(u.String(), "/"), "/v1")}, nil
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return text == "" || err == nil && port > 0
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// base is what comes before /v1/ in a URL.
func (e Endpoint) base() string {
	if e.Networked() {
		return e.Name
	}
	return "http://croft"
}

// transport follows no redirect, so the token goes only where the endpoint says.
func (e Endpoint) transport() *http.Transport {
	t, dialer := &http.Transport{DisableCompression: true}, &net.Dialer{Timeout: connectTime}
	t.DialContext = func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		if e.Networked() {
			conn, err = dialer.DialContext(ctx, network, address)
		} else {
			conn, err = e.Dial(ctx)
		}
		if err != nil {
			return nil, dialError{err}
		}
		return conn, nil
	}
	if strings.HasPrefix(e.Name, "https:") {
		t.Proxy, t.TLSHandshakeTimeout = http.ProxyFromEnvironment, connectTime
		t.TLSClientConfig = &tls.Config{RootCAs: e.Roots, MinVersion: tls.VersionTLS12}
	}
	if strings.HasPrefix(e.Name, "http:") {
		dialer.Control = func(_, address string, _ syscall.RawConn) error { // a resolver may say anything of localhost
			if host, _, _ := net.SplitHostPort(address); !isLoopback(host) {
				return fmt.Errorf("%s is not on loopback, so it takes https", host)
			}
			return nil
		}
	}
	return t
}

// dialError is a failure to reach or start the server.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

// ErrDown is in the error of a call to a server that someone else starts, and that takes no connection.
var ErrDown = errors.New("it does not answer")

// explain turns the failure of a request into words for the user. What may pass is ErrDown or errCut.
func (e Endpoint) explain(ctx context.Context, err error) error {
	dial, undialled := errors.AsType[dialError](err)
	certificate, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, unknownAuthority := errors.AsType[x509.UnknownAuthorityError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case undialled && e.Name == "":
		return dial.error
	case ctx.Err() != nil:
		return ctx.Err()
	case undialled && strings.HasPrefix(e.Name, "unix:"):
		return fmt.Errorf("the server at %s: %w (%w); if it is a shared one, an administrator starts it with `systemctl start croft` or `croft serve`", e.Name, ErrDown, dial.error)
	case undialled:
		return fmt.Errorf("the server at %s: %w (%w); check the address, and that `croft serve` is running there", e.Name, ErrDown, dial.error)
	case unknownAuthority:
		return fmt.Errorf("the certificate of %s is not trusted (%w), so nothing was sent; set CROFT_CA_FILE to it, or to its authority's", e.Name, certificate.Err)
	case untrusted:
		return fmt.Errorf("the certificate of %s is not valid (%w), so nothing was sent; check CROFT_SERVER and the clock, or have it renewed", e.Name, certificate.Err)
	case notTLS:
		return fmt.Errorf("%s does not speak TLS; check the port, or for a server on loopback write http://", e.Name)
	}
	return cut(ctx, err)
}
