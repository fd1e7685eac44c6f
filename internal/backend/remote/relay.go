package remote

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
)

// folderCall is answered by a relay itself, with the agent's folder.
const folderCall = "/folder"

// Relay passes another process's calls, which come on conn, to the agent. So that process can
// run allocations on a machine to which it has no keys. It returns once conn or the link is closed.
func (l *Link) Relay(conn net.Conn) {
	listener := &oneConn{closed: make(chan struct{})}
	listener.conn = pipeConn{conn, conn, func() error { return errors.Join(listener.Close(), conn.Close()) }}
	server := &http.Server{Handler: http.HandlerFunc(l.relay), ErrorLog: log.New(io.Discard, "", 0)}
	server.Protocols, server.HTTP2 = connection()
	defer context.AfterFunc(l.ctx, func() { _ = conn.Close() })()
	_ = server.Serve(listener) // it ends only with the connection
}

func (l *Link) relay(w http.ResponseWriter, req *http.Request) {
	s, err := l.connect(req.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	if req.URL.Path == folderCall {
		answering(func(context.Context, nothing) (string, error) { return s.dir, nil })(w, req)
		return
	}
	proxy := httputil.ReverseProxy{
		Transport: s.conn, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", req.Host },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, "the connection broke: "+err.Error(), http.StatusBadGateway)
		},
	}
	proxy.ServeHTTP(w, req)
}

// NewRelayed returns a link whose calls go to a Relay. They wait for serve, which must be called once,
// and which returns when the connection has closed. The link is of no more use then.
func NewRelayed(name, mirrors string) (l *Link, serve func(net.Conn)) {
	l = NewLink(Config{Name: name, Mirrors: mirrors, Dial: func(context.Context) (Shell, error) {
		return nil, errors.New("its line through the server has closed")
	}})
	l.dialling = make(chan struct{})
	return l, func(conn net.Conn) {
		defer l.Close()
		closed := make(chan struct{})
		s, err := l.converse(pipeConn{conn, conn, sync.OnceValue(func() error { close(closed); return conn.Close() })})
		l.mu.Lock()
		close(l.dialling)
		l.session, l.failure, l.dialling = s, err, nil
		l.mu.Unlock()
		if err == nil {
			<-closed
		}
	}
}

// located returns the session with its agent's folder, which a relayed one must ask for.
func (l *Link) located(ctx context.Context) (*session, error) {
	s, err := l.connect(ctx)
	if err != nil || s.dir != "" {
		return s, err
	}
	s = new(*s)
	s.dir, err = call[string](ctx, l, folderCall, nothing{})
	return s, err
}

// relayedFailure is a Relay's word that it has no connection.
type relayedFailure string

func (r relayedFailure) Error() string { return string(r) }
func (relayedFailure) Unwrap() error   { return ErrUnreachable }
