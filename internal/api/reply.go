package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/store"
)

// Problem is the body of every error.
type Problem struct {
	Error string `json:"error"`
}

// statusError is an error with an HTTP status of its own.
type statusError struct {
	status int
	error
}

func failure(status int, format string, args ...any) error {
	return statusError{status, fmt.Errorf(format, args...)}
}

func forbidden(format string, args ...any) error {
	return failure(http.StatusForbidden, format, args...)
}

func tooLarge(limit int64) error {
	return failure(http.StatusRequestEntityTooLarge, "the request is larger than %s, the most that this route takes", unit.Bytes(limit))
}

func writeJSON[T any](w http.ResponseWriter, status int, reply T) {
	w.Header().Set("Content-Type", jsonMedia)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply) // the caller has gone
}

func writeError(w http.ResponseWriter, err error) {
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		err = tooLarge(large.Limit)
	}
	status := http.StatusInternalServerError
	switch stated, ok := errors.AsType[statusError](err); {
	case ok:
		status = stated.status
	case errors.Is(err, control.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, ErrNotPortable):
		status = http.StatusPreconditionRequired
	case refuse.Is(err):
		status = http.StatusBadRequest
	case errors.Is(err, store.ErrFull):
		status = http.StatusInsufficientStorage
	case errors.Is(err, control.ErrStopped) || errors.Is(err, context.Canceled):
		status = http.StatusServiceUnavailable
	}
	writeJSON(w, status, Problem{err.Error()})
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
