package attach

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"

	"github.com/croft/croft/internal/core/refuse"
)

// Call is a request from one store to another. Its body starts with a JSON list.
type Call string

// The calls.
const (
	callList    Call = "list"    // a prefix and the last key seen, answered with the keys that follow
	callRecords Call = "records" // keys, answered with their records
	callFetch   Call = "fetch"   // wants, answered with their objects
	callOffer   Call = "offer"   // records, answered with wants
	callStore   Call = "store"   // wants, followed by their objects
)

// Reads reports whether a call is one that takes from a store.
func (c Call) Reads() bool { return c == callList || c == callRecords || c == callFetch }

// Writes reports whether a call is one that adds to a store.
func (c Call) Writes() bool { return c == callOffer || c == callStore }

const (
	routePrefix = "/attach/"

	statusMissing = http.StatusGone // 404 could be from a server without these routes
	statusDamaged = http.StatusUnprocessableEntity
)

// Serve answers a Peer's requests, under /attach/. Whoever can reach it can read and write all of the
// store, so the connection must be one that only its owner can make.
func Serve(s *Store) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+routePrefix+"{call}", func(reply http.ResponseWriter, request *http.Request) {
		call := Call(request.PathValue("call"))
		if err := s.Answer(request.Context(), "", call, request.Body, reply); err != nil {
			reply.WriteHeader(call.Status(err))
			_, _ = io.WriteString(reply, err.Error()) // the peer may have gone
		}
	})
	return mux
}

// Status is the HTTP status that tells a peer how a call failed.
func (c Call) Status(err error) int {
	switch {
	case c == callRecords && errors.Is(err, fs.ErrNotExist):
		return statusMissing
	case errors.Is(err, ErrDamaged):
		return statusDamaged
	}
	return http.StatusInternalServerError
}

// Answer carries out a peer's call, which may name only the trees below a key, or with "" any.
// If it fails it has written nothing.
func (s *Store) Answer(ctx context.Context, below string, call Call, body io.Reader, reply io.Writer) error {
	within := func(keys ...string) error {
		for _, key := range keys {
			if below != "" && !strings.HasPrefix(key, below+"/") {
				return refuse.Errorf("%.80q is not among this job's files", key)
			}
		}
		return nil
	}
	switch call {
	case callList:
		return answering(body, reply, func(asked []string) ([]string, error) {
			if len(asked) != 2 {
				return nil, refuse.Errorf("a listing takes a prefix and the last key seen")
			} else if err := within(asked[0]); err != nil {
				return nil, err
			}
			return s.keysAfter(ctx, asked[0], asked[1])
		})
	case callRecords:
		return answering(body, reply, func(keys []string) ([]keyed, error) {
			if err := within(keys...); err != nil {
				return nil, err
			}
			return s.records(ctx, keys)
		})
	case callOffer:
		return answering(body, reply, func(trees []keyed) ([]want, error) {
			for _, tree := range trees {
				if err := within(tree.Key); err != nil {
					return nil, err
				}
			}
			w, err := s.Begin(ctx)
			if err != nil {
				return nil, err
			}
			defer closeQuietly(w)
			return w.offer(ctx, trees)
		})
	case callFetch, callStore:
		return s.move(ctx, call, body, reply)
	}
	return fmt.Errorf("a store has no call %.40q", call)
}

func answering[Request, Reply item](body io.Reader, reply io.Writer, answer func([]Request) ([]Reply, error)) error {
	request, _, err := readList[Request](body)
	if err != nil {
		return refuse.Wrap(err)
	}
	list, err := answer(request)
	if err == nil {
		_ = writeList(reply, list) // the peer has gone
	}
	return err
}

func (s *Store) keysAfter(ctx context.Context, prefix, last string) (keys []string, err error) {
	trees, err := s.List(ctx, prefix)
	for _, tree := range trees {
		if tree.Key > last && len(keys) < wantsAtOnce {
			keys = append(keys, tree.Key)
		}
	}
	return keys, err
}

func (s *Store) move(ctx context.Context, call Call, body io.Reader, reply io.Writer) error {
	wants, objects, err := readList[want](body)
	if err == nil {
		err = checkWants(wants)
	}
	if err != nil {
		return refuse.Wrap(err)
	}
	if call == callFetch {
		_ = s.send(ctx, wants, reply) // the stream itself tells of a failure
		return nil
	}
	w, err := s.Begin(ctx)
	if err != nil {
		return err
	}
	defer closeQuietly(w)
	return w.receive(ctx, wants, objects, otherStore)
}
