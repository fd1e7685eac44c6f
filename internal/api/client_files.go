package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/croft/croft/internal/attach"
)

// Place says where the caller's files are kept, and has their home there made.
func (c *Client) Place(ctx context.Context) (Place, error) { return get[Place](ctx, c, "files") }

// Reserve returns a key for a job's files, and the store to send them to.
func (c *Client) Reserve(ctx context.Context) (key string, to *attach.Remote, err error) {
	reserved, err := repeating[Reserved, none](ctx, c, http.MethodPost, "files", nil)
	return reserved.Key, c.store("files/" + url.PathEscape(reserved.Key) + "/"), err
}

// Files returns the store that a job's files can be read from.
func (c *Client) Files(name string) *attach.Remote { return c.store(jobPath(name, "/files/")) }

// Release deletes a finished job's stored files.
func (c *Client) Release(ctx context.Context, name string) (Freed, error) {
	return repeating[Freed, none](ctx, c, http.MethodDelete, jobPath(name, "/files"), nil)
}

func (c *Client) store(path string) *attach.Remote {
	return &attach.Remote{Name: "the server's store", Resume: c.resume, Post: func(ctx context.Context, call attach.Call, body io.Reader) (io.ReadCloser, error) {
		reply, err := c.open(ctx, http.MethodPost, path+string(call), bytesMedia, body)
		if err != nil {
			return nil, err
		}
		return cuttable{ctx, reply}, nil
	}}
}

// resume runs a transfer until it is not cut. A try that lasted has moved something, and is not held against it.
func (c *Client) resume(ctx context.Context, transfer func() error) error {
	const lasting = time.Minute
	for cuts := 0; ; cuts++ {
		began := time.Now()
		err := transfer()
		if time.Since(began) > lasting {
			cuts = 0
		}
		if !errors.Is(err, errCut) || cuts == reconnects {
			return err
		}
		c.pause(ctx, cuts)
	}
}

// cuttable marks the failure of a read as a cut.
type cuttable struct {
	ctx context.Context
	io.ReadCloser
}

func (c cuttable) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // as io.Reader says
		err = cut(c.ctx, err)
	}
	return n, err
}
