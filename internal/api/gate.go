package api

import (
	"context"
	"net/http"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/team"
)

// routes are the handlers.
type routes struct{ Config }

// NewServer serves the table of routes, each to the callers that it admits.
func NewServer(config Config) *http.Server {
	r := routes{config}
	mux := http.NewServeMux()
	for _, rt := range r.table() {
		mux.HandleFunc(rt.pattern, func(w http.ResponseWriter, req *http.Request) {
			if err := r.serve(rt, w, req); err != nil {
				writeError(w, err)
			}
		})
	}
	return &http.Server{Handler: mux, ConnContext: withPeer}
}

// visit is what the gate learnt of a request.
type visit struct {
	caller team.Caller
	job    job.ID
}

type visitKey struct{}

func visitOf(req *http.Request) visit {
	v, _ := req.Context().Value(visitKey{}).(visit)
	return v
}

// callerOf is who made a request. On a route for anyone, the caller has no role.
func callerOf(req *http.Request) team.Caller { return visitOf(req).caller }

// jobIn is the job that the path names.
func jobIn(req *http.Request) job.ID { return visitOf(req).job }

func (r routes) serve(rt route, w http.ResponseWriter, req *http.Request) (err error) {
	var v visit
	if rt.needs != anyone {
		if v.caller, err = r.identify(req); err != nil {
			return err
		}
		if v.job, err = r.admit(v.caller, rt.needs, req.PathValue("job")); err != nil {
			return err
		}
	}
	if req.ContentLength > rt.limit {
		return tooLarge(rt.limit)
	}
	req = req.WithContext(context.WithValue(req.Context(), visitKey{}, v))
	req.Body = http.MaxBytesReader(w, req.Body, rt.limit)
	return rt.handle(w, req)
}

// admit applies a route's rule, and resolves the job that its path names, if any.
func (r routes) admit(caller team.Caller, needs access, name string) (job.ID, error) {
	role, private := team.Role(needs), needs == keepers || needs == owners
	if private {
		role = team.User
	}
	if err := require(caller, role); err != nil || name == "" && !private {
		return 0, err
	}
	id, owner, err := r.Resolve(caller, name)
	switch {
	case err != nil:
	case needs == owners && caller.Owner != owner:
		err = forbidden("job %s belongs to %s, and only they can do that", id, account.Name(owner))
	case private && !caller.Keeps(owner):
		err = forbidden("job %s belongs to %s; only they or an administrator can change it or read its details", id, account.Name(owner))
	}
	return id, err
}

// require refuses a caller who lacks a role.
func require(caller team.Caller, role team.Role) error {
	switch {
	case caller.Role.AtLeast(role):
		return nil
	case role == team.Admin:
		return forbidden("only an administrator can do that, and you are %s, a %s; ask one of them", caller.Name, caller.Role)
	}
	return forbidden("your token is a %s's, which can only look; ask for one made with `croft token create --role %s`", caller.Role, role)
}
