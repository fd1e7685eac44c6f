package api

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/sleep"
)

// largestReply bounds what a server can make a client hold.
const largestReply = 512 << 20

// ErrNotPortable answers a job that may run where its files are not. Attach them, mark it Portable, and submit it again.
var ErrNotPortable = control.ErrNotPortable

// Client calls a server. A call that is safe to repeat survives the server's restart.
// The server's refusals come back as refusals.
type Client struct {
	link func() (*link, error)
	// Waiting, if set before the first call, is told why a call has been held up for some seconds.
	Waiting func(reason string)
	// ListOwner, if set, is the account whose jobs alone are listed.
	ListOwner string
}

// NewClient returns a client that connects with dial.
func NewClient(dial func(context.Context) (net.Conn, error)) *Client {
	return NewClientOf(func() (Endpoint, error) { return Endpoint{Dial: dial}, nil })
}

// NewClientOf returns a client that calls find when it is first used.
func NewClientOf(find func() (Endpoint, error)) *Client {
	c := &Client{}
	c.link = sync.OnceValues(func() (*link, error) {
		e, err := find()
		return &link{Endpoint: e, transport: e.transport(), waiting: c.Waiting}, err
	})
	return c
}

// Close drops idle connections.
func (c *Client) Close() {
	l, _ := c.link() // one that was not found has none
	l.transport.CloseIdleConnections()
}

// pause waits after some connections in a row have been cut.
func (c *Client) pause(ctx context.Context, cuts int) {
	l, _ := c.link()                  // it has been found
	_ = sleep.For(ctx, l.pause(cuts)) // the next call reports it
}

// none is the body of a request that has none.
type none struct{}

func send[In any](ctx context.Context, c *Client, method, path string, in *In) (io.ReadCloser, error) {
	if in == nil {
		return c.open(ctx, method, path, "", nil)
	}
	data, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	return c.open(ctx, method, path, jsonMedia, bytes.NewReader(data))
}

// open sends a body of a media type, or none, and returns that of a success.
func (c *Client) open(ctx context.Context, method, path, media string, body io.Reader) (io.ReadCloser, error) {
	l, err := c.link()
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, method, l.base()+"/v1/"+path, body)
	if err != nil {
		return nil, err
	}
	if body != nil {
		req.Header.Set("Content-Type", media)
	}
	reply, err := l.RoundTrip(req)
	if err != nil {
		return nil, err
	} else if reply.StatusCode != http.StatusOK {
		return nil, l.problem(reply)
	}
	return reply.Body, nil
}

func once[Out, In any](ctx context.Context, c *Client, method, path string, in *In) (out Out, err error) {
	reply, err := send(ctx, c, method, path, in)
	if err != nil {
		return out, err
	}
	defer reply.Close() //nolint:errcheck // only read
	data, err := io.ReadAll(io.LimitReader(reply, largestReply))
	if err != nil {
		return out, cut(ctx, err)
	}
	if err = json.Unmarshal(data, &out); err != nil {
		err = fmt.Errorf("the reply is not that of a croft server: %w", err)
	}
	return out, err
}

// repeating is for a call that is safe to repeat.
func repeating[Out, In any](ctx context.Context, c *Client, method, path string, in *In) (Out, error) {
	return repeatingOn[Out](ctx, c, errCut, method, path, in)
}

func repeatingOn[Out, In any](ctx context.Context, c *Client, again error, method, path string, in *In) (out Out, err error) {
	for cuts := range reconnects {
		if out, err = once[Out](ctx, c, method, path, in); !errors.Is(err, again) {
			break
		}
		c.pause(ctx, cuts)
	}
	if errors.Is(err, errCut) {
		err = fmt.Errorf("%w; `croft ls` shows whether the request was carried out", err)
	}
	return out, err
}

func get[Out any](ctx context.Context, c *Client, path string) (Out, error) {
	return repeating[Out, none](ctx, c, http.MethodGet, path, nil)
}

// jobPath keeps any name to one segment of the path, "." and ".." included.
func jobPath(name, rest string) string {
	return "jobs/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E") + rest
}

// Submit returns once the job is on the server's disk. Its error may be ErrNotPortable.
func (c *Client) Submit(ctx context.Context, spec job.Spec, dryRun bool) (Job, error) {
	return repeating[Job](ctx, c, http.MethodPost, "jobs?can_travel", &Submit{Token: rand.Text(), Spec: spec, DryRun: dryRun})
}

// Preview is a dry run of Submit whose result has Destinations.
func (c *Client) Preview(ctx context.Context, spec job.Spec) (Job, error) {
	return repeating[Job](ctx, c, http.MethodPost, "jobs?can_travel&preview", &Submit{Spec: spec, DryRun: true})
}

func listQuery(states []job.State, limit int) url.Values {
	query := url.Values{"limit": {strconv.Itoa(limit)}}
	for _, state := range states {
		query.Add("state", string(state))
	}
	return query
}

func (c *Client) jobsPath(states []job.State, limit int) string {
	query := listQuery(states, limit)
	if c.ListOwner != "" {
		query.Set("owner", c.ListOwner)
	}
	return "jobs?" + query.Encode()
}

// Recent lists, of the given states or with none of all, up to limit running, limit queued and limit finished jobs.
func (c *Client) Recent(ctx context.Context, states []job.State, limit int) (JobList, error) {
	return get[JobList](ctx, c, c.jobsPath(states, limit))
}

// RecentJSON is Recent for a caller that only passes the array of jobs on.
func (c *Client) RecentJSON(ctx context.Context, states []job.State, limit int) (jobs json.RawMessage, more bool, err error) {
	list, err := get[struct {
		Jobs json.RawMessage `json:"jobs"`
		More bool            `json:"more"`
	}](ctx, c, c.jobsPath(states, limit))
	return list.Jobs, list.More, err
}

// Jobs lists a page of the jobs that follow an id, which is "0" for the first page.
func (c *Client) Jobs(ctx context.Context, states []job.State, after string) (JobList, error) {
	return get[JobList](ctx, c, c.jobsPath(states, LargestPage)+"&after="+url.QueryEscape(after))
}

// Job finds a job by id or name.
func (c *Client) Job(ctx context.Context, name string) (Job, error) {
	return get[Job](ctx, c, jobPath(name, ""))
}

// Settings returns what a job was submitted with.
func (c *Client) Settings(ctx context.Context, name string) (Settings, error) {
	return get[Settings](ctx, c, jobPath(name, "/settings"))
}

// Tasks lists a page of a job's tasks, from a number on.
func (c *Client) Tasks(ctx context.Context, name string, states []job.State, from, limit int) (TaskList, error) {
	return get[TaskList](ctx, c, jobPath(name, "/tasks?from="+strconv.Itoa(from)+"&"+listQuery(states, limit).Encode()))
}

// Cancel asks for a job or some of its tasks to stop.
func (c *Client) Cancel(ctx context.Context, name string, cancel Cancel) (Job, error) {
	return repeating[Job](ctx, c, http.MethodPost, jobPath(name, "/cancel"), &cancel)
}

// Retry queues a job's unsuccessful tasks again.
func (c *Client) Retry(ctx context.Context, name string, change job.Change) (Retried, error) {
	return repeatingOn[Retried](ctx, c, errStopping, http.MethodPost, jobPath(name, "/retry"), &change)
}

// Remove deletes a finished job, and returns it as it was.
func (c *Client) Remove(ctx context.Context, name string) (Job, error) {
	return repeatingOn[Job, none](ctx, c, errStopping, http.MethodDelete, jobPath(name, ""), nil)
}

// Status describes the farm. If thorough, it waits for slow tools and checks the database.
func (c *Client) Status(ctx context.Context, thorough bool) (Status, error) {
	if thorough {
		return get[Status](ctx, c, "status?thorough")
	}
	return get[Status](ctx, c, "status")
}

// Farm returns the farm in force.
func (c *Client) Farm(ctx context.Context) (farm.Farm, error) { return get[farm.Farm](ctx, c, "farm") }

// Apply replaces the farm.
func (c *Client) Apply(ctx context.Context, next farm.Farm) (Applied, error) {
	return repeating[Applied](ctx, c, http.MethodPut, "farm", &next)
}

// Shutdown asks the server to stop.
func (c *Client) Shutdown(ctx context.Context) (Server, error) {
	return once[Server, none](ctx, c, http.MethodPost, "shutdown", nil)
}
