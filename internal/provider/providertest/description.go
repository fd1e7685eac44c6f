package providertest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/croft/croft/internal/published"
)

const (
	runpodDescription = "runpod-rest-v2.json"
	lambdaDescription = "lambda-cloud.json"
	vastDescription   = "vast.yaml"
)

// descriptions are loaded once. The lock is also held while one is used, since the validator caches in it.
var descriptions = struct {
	sync.Mutex
	byFile map[string]*openapi3.T
}{byFile: map[string]*openapi3.T{}}

// checker fails a test for what departs from a vendor's description. With none it checks nothing.
type checker struct {
	t   testing.TB
	doc *openapi3.T
}

// unskipped turns a skip into a note.
type unskipped struct {
	testing.TB
	skipped bool
}

func (u *unskipped) Skipf(format string, args ...any) {
	u.skipped = true
	u.Logf("calls are not checked against the vendor's description: "+format, args...)
}

func newChecker(t testing.TB, name string) *checker {
	t.Helper()
	data := &unskipped{TB: t}
	path := filepath.Join(published.Dir(data, "openapi"), name)
	if data.skipped {
		return &checker{}
	}
	descriptions.Lock()
	defer descriptions.Unlock()
	if descriptions.byFile[name] == nil {
		doc, err := openapi3.NewLoader().LoadFromFile(path)
		if err != nil {
			t.Fatal(err)
		}
		amend(name, doc)
		descriptions.byFile[name] = doc
	}
	return &checker{t, descriptions.byFile[name]}
}

// amend adds what the descriptions lack: RunPod's pages, from later clients, and Vast's env as an object, from its guides.
func amend(name string, doc *openapi3.T) {
	switch name {
	case runpodDescription:
		list := doc.Paths.Value("/v2/pods").Get
		list.AddParameter(openapi3.NewQueryParameter("limit").WithSchema(openapi3.NewIntegerSchema().WithMin(1).WithMax(1000)))
		list.AddParameter(openapi3.NewQueryParameter("cursor").WithSchema(openapi3.NewStringSchema()))
	case vastDescription:
		env := openapi3.NewObjectSchema().WithAdditionalProperties(openapi3.NewStringSchema())
		bodySchema(doc.Paths.Value("/api/v0/asks/{id}").Put).Properties["env"] = env.NewRef()
	}
}

func bodySchema(op *openapi3.Operation) *openapi3.Schema {
	return op.RequestBody.Value.Content.Get("application/json").Schema.Value
}

// input is nil for the one call that has no description, RunPod's GraphQL.
func (c *checker) input(route route, r *http.Request, body []byte) *openapi3filter.RequestValidationInput {
	if c.doc == nil || route.path == graphQL {
		return nil
	}
	item := c.doc.Paths.Value(route.path)
	if item == nil || item.GetOperation(route.method) == nil {
		c.t.Errorf("the description has no %s %s", route.method, route.path)
		return nil
	}
	r = r.Clone(context.Background())
	r.Body = io.NopCloser(bytes.NewReader(body))
	return &openapi3filter.RequestValidationInput{
		Request: r, PathParams: map[string]string{"id": r.PathValue("id")},
		Route:   &routers.Route{Spec: c.doc, Path: route.path, PathItem: item, Method: route.method, Operation: item.GetOperation(route.method)},
		Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, IncludeResponseStatus: true, SkipSettingDefaults: true},
	}
}

func (c *checker) request(route route, r *http.Request, body []byte) {
	descriptions.Lock()
	defer descriptions.Unlock()
	in := c.input(route, r, body)
	if in == nil {
		return
	}
	c.report("request", route, openapi3filter.ValidateRequest(context.Background(), in))
	// A name that is not described passes the validator, and the vendor would ignore it.
	op := in.Route.Operation
	for name := range r.URL.Query() {
		if op.Parameters.GetByInAndName("query", name) == nil {
			c.report("request", route, fmt.Errorf("it has no parameter %q", name))
		}
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(body, &fields) // the validator has judged its form
	for name := range fields {
		if op.RequestBody == nil || !describes(bodySchema(op), name) {
			c.report("request", route, fmt.Errorf("it has no field %q", name))
		}
	}
}

func describes(schema *openapi3.Schema, field string) bool {
	return schema.Properties[field] != nil || slices.ContainsFunc(schema.AllOf, func(part *openapi3.SchemaRef) bool { return describes(part.Value, field) })
}

func (c *checker) reply(route route, r *http.Request, status int, header http.Header, body []byte) {
	descriptions.Lock()
	defer descriptions.Unlock()
	if in := c.input(route, r, nil); in != nil {
		c.report("reply", route, openapi3filter.ValidateResponse(context.Background(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: in, Status: status, Header: header, Body: io.NopCloser(bytes.NewReader(body)), Options: in.Options,
		}))
	}
}

func (c *checker) report(what string, route route, err error) {
	if err != nil {
		first, _, _ := strings.Cut(err.Error(), "\n") // the schema follows
		c.t.Errorf("a %s of %s %s departs from the vendor's description: %s", what, route.method, route.path, first)
	}
}
