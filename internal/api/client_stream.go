package api

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
)

// largestOutput bounds what a frame may ask the client to allocate.
const largestOutput = 16 << 20

// Receiver takes what a stream brings. An error from it ends the stream.
type Receiver interface {
	Output(Output) error
	// Progress follows all the output that there was when the job stood so.
	Progress(Job) error
	// Idle is called when all that has arrived has been passed on.
	Idle() error
}

// Stream reads a job's output and progress, and returns the job as last seen.
// A followed stream that is cut goes on where it was, with nothing lost or repeated.
func (c *Client) Stream(ctx context.Context, name string, ask Stream, to Receiver) (Job, error) {
	reader := streamReader{ask: ask, to: to}
	reader.ask.From = map[int64]int64{}
	for cuts := 0; ; cuts++ {
		before := reader.frames
		err := reader.read(ctx, c, name)
		if reader.frames > before {
			cuts = 0
		}
		if !errors.Is(err, errCut) || cuts == reconnects || !ask.Follow && reader.frames > 0 {
			return reader.job, err
		}
		if reader.job.ID != "" { // the name may have a newer job by now
			name, reader.ask.Last = reader.job.ID, 0
		}
		c.pause(ctx, cuts)
	}
}

type streamReader struct {
	ask    Stream
	to     Receiver
	job    Job
	frames int
	data   []byte
}

func (r *streamReader) read(ctx context.Context, c *Client, name string) error {
	reply, err := send(ctx, c, http.MethodPost, jobPath(name, "/stream"), &r.ask)
	if err != nil {
		return err
	}
	defer reply.Close() //nolint:errcheck // only read
	in := bufio.NewReaderSize(reply, 32<<10)
	for ; ; r.frames++ {
		line, err := in.ReadBytes('\n')
		if err != nil {
			return cut(ctx, err)
		}
		var f frame
		switch err = json.Unmarshal(line, &f); {
		case err != nil:
			err = fmt.Errorf("reading the server's stream: %w", err)
		case f.End:
			return nil
		case f.Output != nil:
			err = r.output(ctx, in, *f.Output)
		case f.Job != nil:
			r.job = *f.Job
			err = r.to.Progress(r.job)
		case f.Error != "":
			err = errors.New(f.Error)
		}
		if err == nil && in.Buffered() == 0 {
			err = r.to.Idle()
		}
		if err != nil {
			return err
		}
	}
}

func (r *streamReader) output(ctx context.Context, in io.Reader, out Output) error {
	if out.Size < 0 || out.Size > largestOutput {
		return fmt.Errorf("the server's stream has a piece of %d bytes", out.Size)
	}
	r.data = slices.Grow(r.data[:0], out.Size)[:out.Size]
	if _, err := io.ReadFull(in, r.data); err != nil {
		return cut(ctx, err)
	}
	out.Data, r.ask.From[out.Log] = r.data, out.Next
	return r.to.Output(out)
}
