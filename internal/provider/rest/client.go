// Package rest calls a vendor's JSON API: with the account's key, at the pace
// that it allows, and with errors from which every secret has been taken.
package rest

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/unit"
)

const (
	callTime     = time.Minute
	largestReply = 64 << 20
	mostText     = 300
	// longestHold bounds what a vendor's header can stop calls for, since machines must be destroyed.
	longestHold = time.Hour
	// throttledTries is how often a call that may be repeated is made while the vendor throttles.
	throttledTries = 3
)

// Vendor is what differs between APIs.
type Vendor struct {
	// Title is its name in messages.
	Title string
	// Address has no path. An endpoint may end with one of Prefixes, with which calls' paths start.
	Address  string
	Prefixes []string
	Key      KeySource
}

// Client calls one account.
type Client struct {
	vendor  Vendor
	address string
	getenv  func(string) string
	clock   Clock

	mu    sync.Mutex
	lanes map[Limit]*lane
}

// New reads and calls nothing yet. An empty endpoint is the vendor's own. Its error is a refusal.
func New(vendor Vendor, endpoint string, getenv func(string) string, clock Clock) (*Client, error) {
	address := strings.TrimRight(cmp.Or(endpoint, vendor.Address), "/")
	for _, prefix := range vendor.Prefixes {
		address = strings.TrimSuffix(address, prefix)
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.User != nil || strings.ContainsAny(address, "?#") || u.Scheme != "https" && u.Scheme != "http" {
		return nil, refuse.Errorf("the fleet's endpoint is not a plain address; write one such as %s", vendor.Address)
	}
	if u.Scheme == "http" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		return nil, refuse.Errorf("the endpoint %.100q would be sent the key unencrypted; use https", address)
	}
	return &Client{vendor: vendor, address: address, getenv: getenv, clock: clock, lanes: map[Limit]*lane{}}, nil
}

// Address is what calls' paths follow.
func (c *Client) Address() string { return c.address }

// Now is the time by the client's clock.
func (c *Client) Now() time.Time { return c.clock.Now() }

// Key returns the account's key, which is read anew each time so that a mended file takes effect.
func (c *Client) Key() (string, error) {
	key, _, err := c.readKey()
	return key, err
}

// Fingerprint implements provider.Keyed.
func (c *Client) Fingerprint() string {
	key, err := c.Key()
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte("croft fingerprint "+key)))
}

func (c *Client) readKey() (key, from string, err error) {
	key, from, err = c.vendor.Key.Read(c.getenv)
	if refusal, ok := errors.AsType[*rent.Refusal](err); ok {
		refusal.Message = c.vendor.Title + ": " + refusal.Message
	}
	return key, from, err
}

// Request is a call.
type Request struct {
	Method, Path string
	Query        url.Values
	// Body is sent as JSON, unless it is nil.
	Body any
	// Limits are those that it counts against, the strictest first.
	Limits []Limit
	// Once keeps it from being sent again even if it is throttled.
	Once bool
	// Secrets are in its body, and must not come back in an error.
	Secrets []string
}

// Error is the vendor's own answer that a call failed.
type Error struct {
	Status int
	// Body has no secret in it.
	Body []byte
	// title and keyFrom are the vendor's name, and where the key came from.
	title, keyFrom string
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s answered %d: %s", e.title, e.Status, e.said())
}

// said leaves out a page of HTML, which comes from a proxy and says no more than its status.
func (e *Error) said() string {
	if text := Plain(string(e.Body)); text != "" && text[0] != '<' {
		return text
	}
	return http.StatusText(e.Status)
}

// Refuse words the answer as a refusal. said is the vendor's own account.
func (e *Error) Refuse(trouble rent.Trouble, said string) error {
	var what, advice string
	switch trouble {
	case rent.BadKey:
		what, advice = "does not accept the key in "+e.keyFrom, "; make one that may create and delete machines"
		if !filepath.IsAbs(e.keyFrom) {
			advice += ", export it and run `croft shutdown`, since the server keeps the variables that it started with"
		}
	case rent.NoCredit:
		what, advice = "cannot bill the account", "; add credit or a means of payment there"
	case rent.Quota:
		what, advice = "says that the account is at its quota", "; end some machines, or ask for a higher one"
	case rent.NoStock:
		what = "cannot supply that machine"
	default:
		what = "refuses the request"
	}
	said = cmp.Or(Plain(said), e.said())
	return &rent.Refusal{Trouble: trouble, Message: fmt.Sprintf("%s %s (%s)%s", e.title, what, said, advice)}
}

// Call makes a call and decodes its reply. It fails with a *rent.Refusal if the key is
// missing or the call is throttled, and with an *Error for any other status but a success.
func Call[Reply any](ctx context.Context, c *Client, r Request) (reply Reply, err error) {
	var body []byte
	for range throttledTries {
		body, err = c.send(ctx, r)
		if refusal, ok := errors.AsType[*rent.Refusal](err); !ok || r.Once || refusal.Trouble != rent.Throttled || refusal.After > longestWait {
			break
		}
	}
	if err == nil && len(body) > 0 && json.Unmarshal(body, &reply) != nil {
		err = c.Garbled(r)
	}
	return reply, err
}

// Garbled is the error for a reply that is not what the vendor describes. It quotes none, since replies hold secrets.
func (c *Client) Garbled(r Request) error {
	return fmt.Errorf("%s's reply to %s %s is not in the form that croft knows", c.vendor.Title, r.Method, r.Path)
}

func (c *Client) lane(limit Limit) *lane {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lanes[limit] == nil {
		c.lanes[limit] = newLane(limit)
	}
	return c.lanes[limit]
}

func (c *Client) throttled(after time.Duration) error {
	message := fmt.Sprintf("%s limits the rate of calls, and can be asked again in %s", c.vendor.Title, unit.Duration(after.Round(time.Second)))
	return &rent.Refusal{Trouble: rent.Throttled, Message: message, After: after}
}

func (c *Client) send(ctx context.Context, r Request) ([]byte, error) {
	key, from, err := c.readKey()
	if err != nil {
		return nil, err
	}
	sent := false
	for _, limit := range r.Limits {
		leave, later, err := c.lane(limit).enter(ctx, c.clock)
		if err != nil {
			return nil, err
		} else if later > 0 {
			return nil, c.throttled(later)
		}
		defer func() { leave(sent) }()
	}
	sent = true
	status, header, body, err := c.exchange(ctx, r, key)
	if err != nil {
		return nil, fmt.Errorf("%s does not answer at %s: %w", c.vendor.Title, c.address, err)
	}
	pause := pauseAsked(header, c.clock.Now())
	if status == http.StatusTooManyRequests && pause == 0 {
		pause = max(r.Limits[0].Per/time.Duration(r.Limits[0].Calls), time.Second)
	}
	c.lane(r.Limits[0]).hold(c.clock.Now().Add(pause))
	switch {
	case status == http.StatusTooManyRequests:
		return nil, c.throttled(pause)
	case status >= http.StatusMultipleChoices:
		return nil, &Error{Status: status, Body: redact(body, slices.Concat(r.Secrets, []string{key})), title: c.vendor.Title, keyFrom: from}
	}
	return body, nil
}

// exchange follows no redirect, which would send the order again, and perhaps the key elsewhere.
func (c *Client) exchange(ctx context.Context, r Request, key string) (status int, header http.Header, body []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTime)
	defer cancel()
	if r.Body != nil {
		if body, err = json.Marshal(r.Body); err != nil {
			return 0, nil, nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, r.Method, c.address+r.Path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, nil, err
	}
	req.URL.RawQuery = r.Query.Encode()
	req.Header = http.Header{"Authorization": {"Bearer " + key}, "Accept": {"application/json"}, "User-Agent": {"croft"}}
	if r.Body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	reply, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return 0, nil, nil, err
	}
	defer reply.Body.Close() //nolint:errcheck // only read
	body, err = io.ReadAll(io.LimitReader(reply.Body, largestReply))
	return reply.StatusCode, reply.Header, body, err
}

// pauseAsked reads Retry-After, and a RateLimit such as "minute";r=0;t=12, "hour";r=2800;t=1812.
func pauseAsked(header http.Header, now time.Time) time.Duration {
	seconds := func(text string) time.Duration {
		n, _ := strconv.ParseInt(text, 10, 32) // what is no number asks for no pause
		return time.Duration(n) * time.Second
	}
	pause := seconds(header.Get("Retry-After"))
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		pause = at.Sub(now)
	}
	for window := range strings.SplitSeq(header.Get("RateLimit"), ",") {
		fields := strings.Split(strings.ReplaceAll(window, " ", ""), ";")
		for _, field := range fields {
			if reset, ok := strings.CutPrefix(field, "t="); ok && slices.Contains(fields, "r=0") {
				pause = max(pause, seconds(reset))
			}
		}
	}
	return min(max(pause, 0), longestHold)
}

func redact(body []byte, secrets []string) []byte {
	for _, secret := range secrets {
		if secret != "" {
			body = bytes.ReplaceAll(body, []byte(secret), []byte("[hidden]"))
		}
	}
	return body
}

// Plain makes a vendor's words one bounded line that is safe on a terminal.
func Plain(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || r == '\n' || r == '\t' || job.Control(r) })
	return fmt.Sprintf("%.*s", mostText, strings.TrimSuffix(strings.Join(words, " "), "."))
}
