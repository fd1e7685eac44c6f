// Package cluster is a small client for one namespace of a Kubernetes cluster:
// calls, watches and exec, over client-go's transport. It reads kubeconfigs
// itself, because client-go's rest and clientcmd packages would add over a
// millisecond to the start of every croft command.
package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/transport"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/sleep"
)

const (
	callTime = 30 * time.Second
	// loginPause keeps credentials that fail from being fetched again at every call.
	loginPause = 5 * time.Second
	// expiryMargin renews credentials before they can expire on the way.
	expiryMargin = 30 * time.Second
	longestHold  = 5 * time.Minute
	largestReply = 64 << 20
	largestError = 16 << 10
	mostText     = 1000
)

// Resource is a kind of object: the path of its API group, and its plural.
type Resource struct{ Group, Name string }

// Client calls one cluster. It follows changes to its kubeconfig.
type Client struct {
	address Address
	// loggingIn is a lock that a caller can give up waiting for. It guards login.
	loggingIn chan struct{}
	login     *login

	mu sync.Mutex
	// heldUntil is when a server that throttles asked to be called again.
	heldUntil time.Time
	// refused is the login that the server last turned down.
	refused *login
}

type login struct {
	stamp         string
	made, expires time.Time
	err           error
	namespace     string
	base          *url.URL
	config        *transport.Config
	transport     http.RoundTripper
}

// New reads and calls nothing yet.
func New(address Address) *Client {
	return &Client{address: address, loggingIn: make(chan struct{}, 1)}
}

// ready waits until the server may be called, and returns how.
func (c *Client) ready(ctx context.Context) (*login, error) {
	c.mu.Lock()
	hold, refused := time.Until(c.heldUntil), c.refused
	c.mu.Unlock()
	if sleep.For(ctx, hold) != nil {
		return nil, ctx.Err()
	}
	select {
	case c.loggingIn <- struct{}{}:
		defer func() { <-c.loggingIn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	l, stamp := c.login, c.address.stamp()
	spent := l != nil && (l == refused || l.err != nil || !l.expires.IsZero() && time.Until(l.expires) < expiryMargin)
	if l == nil || l.stamp != stamp || spent && time.Since(l.made) > loginPause {
		found, err := c.address.read()
		if l = (&login{stamp: stamp, err: err}); err == nil {
			l.err = l.open(ctx, found)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		c.login, l.made = l, time.Now()
	}
	return l, l.err
}

func (l *login) open(ctx context.Context, found access) (err error) {
	l.namespace = found.Namespace
	if l.base, l.config, err = found.transport(); err != nil {
		return err
	}
	if given := l.config.HasTokenAuth() || l.config.HasCertAuth(); found.user.Exec != nil && l.base.Scheme == "https" && !given {
		if l.expires, err = found.user.Exec.run(ctx, found.server, l.config); err != nil {
			return err
		}
	}
	if l.transport, err = transport.New(l.config); err != nil {
		return fmt.Errorf("the cluster's credentials cannot be used: %w; mend the kubeconfig", err)
	}
	return nil
}

// Request is a call about objects in the client's namespace.
type Request struct {
	// Method is GET if empty.
	Method string
	Resource
	// Object is empty for the whole collection.
	Object string
	Query  url.Values
	Body   json.RawMessage
	// Global marks a resource that no namespace holds.
	Global bool
}

func (l *login) url(r Request) *url.URL {
	u := l.base.JoinPath(r.Group, "namespaces", l.namespace, r.Name, r.Object)
	if r.Global {
		u = l.base.JoinPath(r.Group, r.Name, r.Object)
	}
	u.Path, u.RawPath, u.RawQuery = "/"+strings.TrimPrefix(u.Path, "/"), "", r.Query.Encode()
	return u
}

// Error is the API server's own answer that a call failed. Any other error leaves the outcome unknown.
type Error struct {
	Code            int
	Reason, Message string
}

func (e *Error) Error() string { return Plain(e.Message) }

// Is reports whether the API server answered with one of some HTTP statuses.
func Is(err error, codes ...int) bool {
	answer, ok := errors.AsType[*Error](err)
	for _, code := range codes {
		if ok && answer.Code == code {
			return true
		}
	}
	return false
}

// ErrCredentials is in the error of a call that the API server turned away unread.
var ErrCredentials = errors.New("does not accept the credentials")

// failure reads a reply that is not a success.
func (c *Client) failure(l *login, reply *http.Response) error {
	text, _ := io.ReadAll(io.LimitReader(reply.Body, largestError))
	c.mu.Lock()
	defer c.mu.Unlock()
	seconds, _ := strconv.ParseInt(reply.Header.Get("Retry-After"), 10, 32)
	if seconds > 0 || reply.StatusCode == http.StatusTooManyRequests {
		hold := min(max(time.Duration(seconds)*time.Second, time.Second), longestHold)
		if until := time.Now().Add(hold); until.After(c.heldUntil) {
			c.heldUntil = until
		}
		return fmt.Errorf("the cluster at %s is throttling (%s), and will be asked again in %s", l.base.Host, Plain(reply.Status), hold)
	}
	if reply.StatusCode == http.StatusUnauthorized {
		c.refused = l
		return fmt.Errorf("the cluster at %s %w; log in again, as you would for kubectl", l.base.Host, ErrCredentials)
	}
	// A proxy's 404 proves nothing about an object.
	var status struct {
		Kind string
		Error
	}
	if json.Unmarshal(text, &status) != nil || status.Kind != "Status" {
		return fmt.Errorf("the cluster at %s answered %s", l.base.Host, Plain(reply.Status+" "+string(text)))
	}
	return &Error{reply.StatusCode, status.Reason, status.Message}
}

func (l *login) unreachable(err error) error {
	return fmt.Errorf("the cluster at %s does not answer: %w", l.base.Host, err)
}

// open makes a call, and returns the body of its reply.
func (c *Client) open(ctx context.Context, l *login, r Request) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, cmp.Or(r.Method, http.MethodGet), l.url(r).String(), bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	req.Header.Set("Content-Type", "application/json")
	if r.Method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	reply, err := l.transport.RoundTrip(req)
	if err != nil {
		return nil, l.unreachable(err)
	}
	if reply.StatusCode >= http.StatusMultipleChoices {
		defer reply.Body.Close() //nolint:errcheck // only read
		return nil, c.failure(l, reply)
	}
	return reply.Body, nil
}

// Call makes a call once, and decodes its reply.
func Call[Out any](ctx context.Context, c *Client, r Request) (out Out, err error) {
	l, err := c.ready(ctx)
	if err != nil {
		return out, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTime)
	defer cancel()
	body, err := c.open(ctx, l, r)
	if err != nil {
		return out, err
	}
	defer body.Close() //nolint:errcheck // only read
	if err := json.NewDecoder(io.LimitReader(body, largestReply)).Decode(&out); err != nil {
		return out, l.unreachable(err)
	}
	return out, nil
}

// Get returns an object, or nil if the API server says that there is none.
func Get[T any](ctx context.Context, c *Client, resource Resource, name string) (*T, error) {
	object, err := Call[*T](ctx, c, Request{Resource: resource, Object: name})
	if Is(err, http.StatusNotFound) {
		return nil, nil
	}
	return object, err
}

// Plain makes a cluster's words one bounded line that is safe on a terminal.
func Plain(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || r == '\n' || r == '\t' || job.Control(r) })
	return fmt.Sprintf("%.*s", mostText, strings.TrimSuffix(strings.Join(words, " "), "."))
}
