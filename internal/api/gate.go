package api

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/team"
)

const (
	// headerTime bounds a TLS handshake too.
	headerTime    = 10 * time.Second
	idleTime      = 2 * time.Minute
	largestHeader = 64 << 10
)

// routes are the handlers.
type routes struct {
	Config
	limits  *limiter
	traffic *traffic
}

// gate lets a request through to its route only once its caller is known.
type gate struct {
	routes
	mux *http.ServeMux
	// open has the paths that anyone may GET.
	open map[string]bool
}

// NewServer serves the table of routes, each to the callers that it admits.
// On a Unix socket a caller is known by the kernel's word, and elsewhere by a token.
func NewServer(config Config) *http.Server {
	r := routes{config, newLimiter(config.Limits), &traffic{}}
	return &http.Server{
		Handler: r.guard(r.table()), ConnContext: withPeer, ConnState: (&callers{}).track, MaxHeaderBytes: largestHeader, ReadHeaderTimeout: headerTime, IdleTimeout: idleTime,
		// This bounds a body that no route reads. It ends with the body, so it spares streams, and pacedBody extends it.
		ReadTimeout: bodyPatience,
		// Otherwise OPTIONS * would be answered with no token.
		DisableGeneralOptionsHandler: true,
	}
}

func (r routes) guard(table []route) gate {
	g := gate{r, http.NewServeMux(), map[string]bool{}}
	for _, rt := range table {
		method, path, _ := strings.Cut(rt.pattern, " ")
		for _, path := range append([]string{path}, rt.aliases...) {
			if rt.needs == anyone {
				g.open[path] = true
			}
			g.mux.HandleFunc(method+" "+path, func(w http.ResponseWriter, req *http.Request) {
				began, status := time.Now(), http.StatusOK
				if err := g.serve(rt, w, req); err != nil {
					status = writeError(w, err)
				}
				g.traffic.count(rt.pattern, status)
				if rt.reply.media == jsonMedia {
					g.traffic.took(rt.pattern, time.Since(began))
				}
			})
		}
	}
	return g
}

func (g gate) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	var v visit
	if !g.open[req.URL.Path] || req.Method != http.MethodGet && req.Method != http.MethodHead {
		var err error
		if v.credential, err = g.identify(req); err != nil {
			g.traffic.count(noRoute, writeError(w, err))
			return
		}
	}
	g.mux.ServeHTTP(w, req.WithContext(context.WithValue(req.Context(), visitKey{}, &v)))
}

// visit is what the gate has learnt of a request.
type visit struct {
	credential
	job job.ID
}

type visitKey struct{}

func visitOf(req *http.Request) *visit { return req.Context().Value(visitKey{}).(*visit) }

// callerOf is who made a request. On a route for anyone, the caller has no role.
func callerOf(req *http.Request) team.Caller { return visitOf(req).caller }

// jobIn is the job that the path names.
func jobIn(req *http.Request) job.ID { return visitOf(req).job }

func (r routes) serve(rt route, w http.ResponseWriter, req *http.Request) (err error) {
	v, limit := visitOf(req), rt.limit
	var charge func(int) error
	if rt.needs != anyone && !v.own {
		turn, err := r.limits.enter(v.caller, !rt.chatty)
		if err != nil {
			return err
		}
		defer turn.leave()
		if rt.body.media == jsonMedia {
			limit, charge = min(limit, guestBody), turn.hold
		}
	}
	if rt.needs != anyone {
		if v.job, err = r.admit(v.caller, rt.needs, req.PathValue("job")); err != nil {
			return err
		}
	}
	if req.ContentLength > limit {
		return tooLarge(limit)
	}
	if rt.grows {
		if err := r.mayStore(req.Context(), v.caller); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(req.Context())
	defer cancel()
	if v.caller.Role.AtLeast(team.User) { // a viewer only looks on, and nothing is to log in as them
		ctx = backend.For(ctx, v.caller.Owner)
	}
	if v.pass != nil {
		defer cutWith(v.pass.Life, w, cancel)()
	}
	req = req.WithContext(ctx)
	if req.ContentLength != 0 {
		req.Body = &pacedBody{ReadCloser: http.MaxBytesReader(w, req.Body, limit), ctx: ctx, conn: http.NewResponseController(w), credit: bodyPatience, charge: charge}
	}
	return rt.handle(w, req)
}

// cutWith ends a request when life does, even one that is blocked on its caller. Call release before the handler returns.
func cutWith(life context.Context, w http.ResponseWriter, cancel context.CancelFunc) (release func()) {
	conn, done := http.NewResponseController(w), make(chan struct{})
	stop := context.AfterFunc(life, func() {
		defer close(done)
		cancel()
		// The moment's grace is for the reply to one who revokes their own token.
		soon := time.Now().Add(time.Second)
		_, _ = conn.SetReadDeadline(soon), conn.SetWriteDeadline(soon) // it is closed already
	})
	return func() {
		if !stop() {
			<-done
		}
	}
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
		return forbidden("only an administrator can do that, and your role is %s; ask one, or use a token made with `--role admin`", caller.Role)
	}
	return forbidden("your token is a %s's, which can only look; ask for one made with `croft token create --role %s`", caller.Role, role)
}
