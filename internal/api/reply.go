package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/store"
)

// replyTime is how long a caller has to take a reply that is not a stream.
const replyTime = 2 * time.Minute

// Problem is the body of every error.
type Problem struct {
	Error string `json:"error"`
}

// statusError is an error with an HTTP status of its own.
type statusError struct {
	error
	status int
	// wait is how long until a request may succeed, if it is only early.
	wait time.Duration
}

func failure(status int, format string, args ...any) error {
	return statusError{error: fmt.Errorf(format, args...), status: status}
}

func forbidden(format string, args ...any) error {
	return failure(http.StatusForbidden, format, args...)
}

func tooLarge(limit int64) error {
	return failure(http.StatusRequestEntityTooLarge, "the request is larger than %s, the most that this route takes", unit.Bytes(limit))
}

func writeJSON[T any](w http.ResponseWriter, status int, reply T) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(replyTime)) // it is closed, or no connection
	w.Header().Set("Content-Type", jsonMedia)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply) // the caller has gone
}

// writeError returns the status that it gave.
func writeError(w http.ResponseWriter, err error) int {
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		err = tooLarge(large.Limit)
	}
	status := http.StatusInternalServerError
	switch stated, ok := errors.AsType[statusError](err); {
	case ok:
		if status, err = stated.status, stated.error; stated.wait > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(stated.wait.Seconds()))))
		}
	case errors.Is(err, context.Canceled) || errors.Is(err, control.ErrStopped):
		status = http.StatusServiceUnavailable
	case errors.Is(err, control.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, ErrNotPortable):
		status = http.StatusPreconditionRequired
	case refuse.Is(err):
		status = http.StatusBadRequest
	case errors.Is(err, store.ErrFull):
		status = http.StatusInsufficientStorage
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="croft"`)
	}
	writeJSON(w, status, Problem{err.Error()})
	return status
}

// body reads a request's JSON, where none is the zero value. Unknown fields are
// refused, so that an older server cannot ignore part of a newer request.
func body[T any](req *http.Request) (value T, err error) {
	decoder := json.NewDecoder(req.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil && !errors.Is(err, io.EOF) {
		return value, refuse.Errorf("reading the request: %w", err)
	}
	// The server notices a caller's leaving only once the body has been read to its end.
	_, err = io.Copy(io.Discard, req.Body)
	return value, err
}
