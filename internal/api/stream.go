package api

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"

	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/lease"
)

// Stream is the body that asks for a job's output or progress.
type Stream struct {
	// Follow goes on until the job, or Task, is over. Without it, the output so far is sent task by task.
	Follow bool `json:"follow,omitempty"`
	// Quiet leaves out the output.
	Quiet   bool `json:"quiet,omitempty"`
	Task    *int `json:"task,omitempty"`
	Attempt int  `json:"attempt,omitempty"`
	// Last allows all but about that many bytes of each log to be skipped.
	Last int64 `json:"last_bytes,omitempty"`
	// From resumes a followed stream: each log's latest Next.
	From map[int64]int64 `json:"from,omitempty"`
}

// frame is one line of JSON in a stream, with one field set. An output's bytes
// follow its line as they are. A stream that lacks its end was cut off.
type frame struct {
	Output *Output `json:"output,omitempty"`
	Job    *Job    `json:"job,omitempty"`
	Error  string  `json:"error,omitempty"`
	End    bool    `json:"end,omitempty"`
}

// Output is a piece of what a task printed.
type Output struct {
	Task    int          `json:"task"`
	Attempt int          `json:"attempt"`
	Stream  lease.Stream `json:"stream"`
	// Log identifies the log it is from, and Next the place after it there.
	Log  int64 `json:"log"`
	Next int64 `json:"next"`
	Size int   `json:"size"`
	// Data is valid only during the call that it is passed to.
	Data []byte `json:"-"`
}

type frameWriter struct {
	out     *bufio.Writer
	encoder *json.Encoder
	reply   *http.ResponseController
	ctx     context.Context
}

func (r routes) stream(w http.ResponseWriter, req *http.Request) error {
	id := jobIn(req)
	ask, err := body[Stream](req)
	if err == nil && ask.Task != nil {
		var view control.View
		if view, err = r.View(req.Context(), id); err == nil {
			err = view.CheckTask(*ask.Task)
		}
	}
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", bytesMedia)
	frames := &frameWriter{out: bufio.NewWriterSize(w, 16<<10), reply: http.NewResponseController(w), ctx: req.Context()}
	frames.encoder = json.NewEncoder(frames.out)
	query := control.LogQuery{Task: ask.Task, Attempt: ask.Attempt, Last: ask.Last, From: ask.From, Quiet: ask.Quiet}
	if ask.Follow {
		err = r.Follow(req.Context(), id, query, frames)
	} else {
		err = r.Logs(req.Context(), id, query, frames)
	}
	switch {
	case err == nil:
		_ = frames.encoder.Encode(frame{End: true}) // the caller has gone
	case req.Context().Err() == nil:
		_ = frames.encoder.Encode(frame{Error: err.Error()})
	}
	_ = frames.out.Flush()
	return nil
}

func (f *frameWriter) Output(log int64, out lease.Output) error {
	if err := f.ctx.Err(); err != nil {
		return err
	}
	head := Output{Task: out.Task, Attempt: out.Attempt, Stream: out.Stream, Log: log, Next: out.Next, Size: len(out.Data)}
	if err := f.encoder.Encode(frame{Output: &head}); err != nil {
		return err
	}
	_, err := f.out.Write(out.Data)
	return err
}

func (f *frameWriter) Progress(view control.View) error {
	return f.encoder.Encode(frame{Job: new(jobOf(view))})
}

func (f *frameWriter) Flush() error {
	if err := f.out.Flush(); err != nil {
		return err
	}
	return f.reply.Flush()
}
