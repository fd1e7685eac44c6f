package api

import (
	"net/http"
	"reflect"
)

// access is who may use a route.
type access string

const (
	// anyone needs no token.
	anyone  access = "anyone"
	viewers access = "viewer"
	users   access = "user"
	// keepers are the admins, and the owner of the job in the path.
	keepers access = "keeper"
	// owners is the owner alone, for what would act as them.
	owners access = "owner"
	admins access = "admin"
)

const (
	// smallBody is the limit of a route that states none.
	smallBody = 1 << 20
	// definitionBody is as large as a definition file, or a list of all of a job's tasks.
	definitionBody = 16 << 20
	// largestBody allows for the largest definition file, escaped, and an environment.
	largestBody = 128 << 20
	// guestBody is the most JSON from any caller but the server's own account on its socket.
	guestBody = 32 << 20

	jsonMedia  = "application/json"
	bytesMedia = "application/octet-stream"
)

// route is one line of the table, from which both the server and its OpenAPI document are made.
type route struct {
	// pattern is an http.ServeMux's. If it has {job}, jobIn gives that job's id.
	pattern, summary string
	needs            access
	// aliases are other paths for it.
	aliases     []string
	keys        []string
	body, reply content
	// limit is the most bytes in a request's body.
	limit int64
	// chatty spares it the limit on rate.
	chatty bool
	// grows marks one that adds what its caller sends to the database.
	grows bool
	// handle returns an error only if it has written nothing.
	handle func(http.ResponseWriter, *http.Request) error
}

// content describes a body. It is absent if it has no media type, and has a Go type if it is JSON.
type content struct {
	media  string
	goType reflect.Type
}

func jsonOf[T any]() content { return content{jsonMedia, reflect.TypeFor[T]()} }

// writes is a route that writes its own reply, of a media type. It must end when the request's context does.
func writes(pattern, summary string, needs access, media string, handle func(http.ResponseWriter, *http.Request) error) route {
	return route{pattern: pattern, summary: summary, needs: needs, reply: content{media: media}, limit: smallBody, handle: handle}
}

// gives is a route that replies with JSON.
func gives[Out any](pattern, summary string, needs access, handle func(*http.Request) (Out, error)) route {
	rt := writes(pattern, summary, needs, jsonMedia, func(w http.ResponseWriter, req *http.Request) error {
		reply, err := handle(req)
		if err == nil {
			writeJSON(w, http.StatusOK, reply)
		}
		return err
	})
	rt.reply = jsonOf[Out]()
	return rt
}

// takes is a route that reads JSON and replies with JSON.
func takes[In, Out any](pattern, summary string, needs access, handle func(*http.Request, In) (Out, error)) route {
	return gives(pattern, summary, needs, func(req *http.Request) (reply Out, err error) {
		in, err := body[In](req)
		if err != nil {
			return reply, err
		}
		return handle(req, in)
	}).reading(jsonOf[In]())
}

// reading describes a body that the handler reads itself.
func (rt route) reading(body content) route {
	rt.body = body
	return rt
}

// query names the keys that the handler reads from the query.
func (rt route) query(keys ...string) route {
	rt.keys = keys
	return rt
}

// also serves it at other paths, where tools expect it.
func (rt route) also(paths ...string) route {
	rt.aliases = paths
	return rt
}

// unmetered is for a route that one action calls many times, and whose work is small or bounded otherwise.
func (rt route) unmetered() route {
	rt.chatty = true
	return rt
}

// storing is for a route that adds what its caller sends to the database.
func (rt route) storing() route {
	rt.grows = true
	return rt
}

// upTo replaces the limit on the body.
func (rt route) upTo(bytes int64) route {
	rt.limit = bytes
	return rt
}
