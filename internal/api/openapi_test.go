package api

import (
	"encoding"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/team"
)

// fill gives every field a value that is not left out, and reports types whose JSON reflection cannot tell.
func fill(t *testing.T, v reflect.Value, depth int) {
	pointer := reflect.PointerTo(v.Type())
	if (pointer.Implements(reflect.TypeFor[json.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]())) && custom(v.Type()) == nil {
		t.Errorf("%s writes its own JSON, so custom must describe it", v.Type())
	}
	switch {
	case depth == 0 || v.Type() == reflect.TypeFor[json.RawMessage]():
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(1, 1)))
	case v.Type() == reflect.TypeFor[job.Text]():
		v.SetString([]string{"text", "\xff"}[depth%2])
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.Tag.Get("json") != "-" && value.CanSet() {
				fill(t, value, depth-1)
			}
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), depth-1)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(t, v.Index(0), depth-1)
	case v.Kind() == reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(t, value, depth-1)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case v.Kind() == reflect.String:
		v.SetString("x")
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(7)
	case v.CanUint():
		v.SetUint(7)
	case v.CanFloat():
		v.SetFloat(0.5)
	}
}

func TestOpenAPIDescribesEveryRouteAndField(t *testing.T) {
	r := newRig(t, Limits{})
	doc, err := openapi3.NewLoader().LoadFromData([]byte(r.expect(200, "", r.as(r.bob, team.Viewer), "GET /openapi.json", "")))
	r.must(err)
	r.must(doc.Validate(t.Context()))
	for _, named := range doc.Components.Schemas { // so that a field which the document lacks is found
		named.Value.AdditionalProperties.Has = new(false)
	}
	check := func(pattern string, c content, described openapi3.Content) {
		if described[c.media] == nil {
			t.Fatalf("%s: no %s", pattern, c.media)
		}
		for depth := 0; c.goType != nil && depth <= 21; depth += 3 {
			value := reflect.New(c.goType).Elem()
			fill(t, value, depth)
			var written any
			r.must(json.Unmarshal([]byte(jsonText(r, value.Interface())), &written))
			if err := described[c.media].Schema.Value.VisitJSON(written); err != nil {
				t.Errorf("%s, filled %d deep: %.600v", pattern, depth, err)
			}
		}
	}
	for _, rt := range r.table() {
		method, path, _ := strings.Cut(strings.ReplaceAll(rt.pattern, "...", ""), " ")
		op := doc.Paths.Value(path).GetOperation(method)
		if (len(*op.Security) == 0) != (rt.needs == anyone) {
			t.Errorf("%s has the security %v", rt.pattern, op.Security)
		}
		if check(rt.pattern, rt.reply, op.Responses.Status(200).Value.Content); rt.body.media != "" {
			check(rt.pattern, rt.body, op.RequestBody.Value.Content)
		}
	}
	if doc.Components.Schemas["Job"].Value.VisitJSON(map[string]any{"id": "1"}) == nil {
		t.Error("a job needs no more than an id")
	}
}
