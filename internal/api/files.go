package api

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"slices"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/depot"
	"github.com/croft/croft/internal/workspace"
)

type (
	// Place is where the caller's files are kept on the server's machine.
	Place = depot.Place
	// Freed is the stored content that was deleted.
	Freed = workspace.Freed
)

// Reserved is a key under which to send one job's files.
type Reserved struct {
	Key string `json:"key"`
}

func (r routes) fileRoutes() []route {
	binary := content{media: bytesMedia}
	return []route{
		gives("GET /v1/files", "Say where the caller's files are kept", users, r.place),
		gives("POST /v1/files", "Reserve a key for the files of a job that is to come", users, r.reserve),
		writes("POST /v1/files/{key}/{call}", "Send files to the caller's store, by the calls offer and store", users, bytesMedia, r.takeFiles).
			reading(binary).upTo(math.MaxInt64).unmetered(),
		writes("POST /v1/jobs/{job}/files/{call}", "Read a job's stored files, by the calls list, records and fetch", keepers, bytesMedia, r.giveFiles).
			reading(binary).upTo(definitionBody).unmetered(),
		gives("DELETE /v1/jobs/{job}/files", "Delete a finished job's stored files", keepers, r.releaseFiles),
	}
}

func (r routes) whose(req *http.Request) (depot.Whose, error) {
	f, err := r.Farm(req.Context())
	return depot.Whose{Farms: f.Attachments, Guest: !r.Deputies.IsOwn(callerOf(req).Owner)}, err
}

func (r routes) place(req *http.Request) (Place, error) {
	whose, err := r.whose(req)
	if err != nil {
		return Place{}, err
	}
	return depot.Find.Ask(req.Context(), r.Deputies, callerOf(req).Owner, whose)
}

func (r routes) reserve(req *http.Request) (Reserved, error) {
	whose, err := r.whose(req)
	if err != nil {
		return Reserved{}, err
	}
	key, err := depot.Reserve.Ask(req.Context(), r.Deputies, callerOf(req).Owner, whose)
	return Reserved{key}, err
}

// settle gives a remote job its owner's environment and store on this machine, whatever it came with.
func (r routes) settle(ctx context.Context, owner ledger.Owner, spec *job.Spec) error {
	key := ""
	if spec.Attachments != nil {
		key = spec.Attachments.Key
	}
	settled, err := depot.Settle.Ask(ctx, r.Deputies, owner, key)
	if spec.Context.Inherited = settled.Environ; spec.Attachments == nil {
		spec.Context.Dir = settled.Dir
	}
	spec.Attachments = workspace.Abroad(spec.Attachments, settled.Store)
	return err
}

// filesOf finds the files of the job in the path. Of its spec only the key is used, in its owner's home.
func (r routes) filesOf(req *http.Request) (owner ledger.Owner, key string, state job.State, err error) {
	view, err := r.View(req.Context(), jobIn(req))
	if err != nil {
		return 0, "", "", err
	} else if view.Attachments == nil {
		return 0, "", "", refuse.Errorf("job %s has no attachments", view.ID)
	}
	return view.Owner, view.Attachments.Key, view.State, nil
}

func (r routes) releaseFiles(req *http.Request) (Freed, error) {
	owner, key, state, err := r.filesOf(req)
	if err != nil {
		return Freed{}, err
	} else if !state.Final() {
		return Freed{}, refuse.Errorf("job %s is %s, and needs its files; cancel it first", jobIn(req), state)
	}
	return depot.Release.Ask(req.Context(), r.Deputies, owner, key)
}

func (r routes) takeFiles(w http.ResponseWriter, req *http.Request) error {
	call := attach.Call(req.PathValue("call"))
	if !call.Writes() {
		return refuse.Errorf("%.40q is no call that sends files", call)
	}
	return r.relay(w, req, callerOf(req).Owner, depot.Request{Key: req.PathValue("key"), Call: call})
}

func (r routes) giveFiles(w http.ResponseWriter, req *http.Request) error {
	call := attach.Call(req.PathValue("call"))
	if !call.Reads() {
		return refuse.Errorf("%.40q is no call that reads files", call)
	}
	owner, key, _, err := r.filesOf(req)
	if err != nil {
		return err
	}
	return r.relay(w, req, owner, depot.Request{Key: key, Call: call})
}

// relay passes a request's body to an owner's store, and the answer back.
func (r routes) relay(w http.ResponseWriter, req *http.Request, owner ledger.Owner, ask depot.Request) error {
	ctx := req.Context()
	conn, err := depot.Exchange.Dial(ctx, r.Deputies, owner, ask)
	if err != nil {
		return err
	}
	defer conn.Close() //nolint:errcheck // all has been said
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	// A store that stops reading has failed, and says why.
	_, copyErr := io.Copy(conn, req.Body)
	if _, large := errors.AsType[*http.MaxBytesError](copyErr); large {
		return copyErr
	}
	_ = conn.CloseWrite() // the read reports it
	answer := bufio.NewReader(conn)
	verdict, err := depot.ReadVerdict(answer)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil: // the deputy died, and the next call starts another
		return failure(http.StatusServiceUnavailable, "the store did not answer: %w", err)
	case slices.Contains([]int{http.StatusBadRequest, http.StatusGone, http.StatusUnprocessableEntity}, verdict.Status):
		return failure(verdict.Status, "%s", verdict.Error)
	case verdict.Status != http.StatusOK:
		return errors.New(verdict.Error)
	}
	w.Header().Set("Content-Type", bytesMedia)
	if _, err := io.Copy(w, answer); err != nil || ctx.Err() != nil {
		panic(http.ErrAbortHandler) // so that the client sees a cut, and resumes
	}
	return nil
}
