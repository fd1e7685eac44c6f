package api

import (
	"cmp"
	"encoding/json"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

// schema is OpenAPI 3.0's. The zero one allows anything but null.
type schema struct {
	Ref         string             `json:"$ref,omitempty"`
	Type        string             `json:"type,omitempty"`
	Format      string             `json:"format,omitempty"`
	Description string             `json:"description,omitempty"`
	Nullable    bool               `json:"nullable,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Values      *schema            `json:"additionalProperties,omitempty"`
	AllOf       []*schema          `json:"allOf,omitempty"`
	OneOf       []*schema          `json:"oneOf,omitempty"`
}

// schemas describes Go types as encoding/json writes them.
type schemas struct {
	named map[string]*schema
	names map[reflect.Type]string
	// replies has the types that are met from now on require the fields that are always written.
	replies bool
}

func newSchemas() *schemas {
	return &schemas{named: map[string]*schema{}, names: map[reflect.Type]string{}}
}

func (s *schemas) content(c content) map[string]mediaType {
	described := &schema{Type: "string", Format: "binary"}
	if c.goType != nil {
		described = s.of(c.goType)
	} else if c.media == jsonMedia {
		described = &schema{Type: "object"}
	}
	return map[string]mediaType{c.media: {described}}
}

// custom describes the types that write their own JSON.
func custom(t reflect.Type) *schema {
	switch t {
	case reflect.TypeFor[time.Time]():
		return &schema{Type: "string", Format: "date-time"}
	case reflect.TypeFor[unit.Duration]():
		return &schema{Type: "number", Description: "Seconds."}
	case reflect.TypeFor[unit.USD]():
		return &schema{Type: "number", Description: "US dollars."}
	case reflect.TypeFor[unit.CPUs]():
		return &schema{Type: "number", Description: "CPUs."}
	case reflect.TypeFor[json.RawMessage]():
		return &schema{Nullable: true}
	case reflect.TypeFor[job.Text]():
		raw := &schema{Type: "object", Properties: map[string]*schema{"base64": {Type: "string", Format: "byte"}}, Required: []string{"base64"}}
		return &schema{OneOf: []*schema{{Type: "string"}, raw}, Description: "Text, in base64 if it is not UTF-8."}
	}
	return nil
}

func (s *schemas) of(t reflect.Type) *schema {
	if described := custom(t); described != nil {
		return described
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		described := s.of(t.Elem())
		if described.Ref != "" { // a reference takes no other key
			described = &schema{AllOf: []*schema{described}}
		}
		described.Nullable = true
		return described
	case t.Kind() == reflect.Struct:
		return s.reference(t)
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return &schema{Type: "string", Format: "byte", Nullable: true}
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Array:
		return &schema{Type: "array", Items: s.of(t.Elem()), Nullable: t.Kind() == reflect.Slice}
	case t.Kind() == reflect.Map:
		return &schema{Type: "object", Values: s.of(t.Elem()), Nullable: true}
	case t.Kind() == reflect.String:
		return &schema{Type: "string"}
	case t.Kind() == reflect.Bool:
		return &schema{Type: "boolean"}
	case zero.CanInt() || zero.CanUint():
		return &schema{Type: "integer", Format: "int64"}
	case zero.CanFloat():
		return &schema{Type: "number"}
	}
	return &schema{Nullable: true}
}

func (s *schemas) reference(t reflect.Type) *schema {
	object := &schema{Type: "object", Properties: map[string]*schema{}}
	if t.Name() == "" {
		s.addFields(object, t)
		return object
	}
	if s.names[t] == "" {
		name, _, _ := strings.Cut(t.Name(), "[")
		if from := path.Base(t.PkgPath()); from != "api" {
			name = from + "." + name
		}
		for s.named[name] != nil {
			name += "_"
		}
		s.names[t], s.named[name] = name, object // before its fields, which may lead back to it
		s.addFields(object, t)
	}
	return &schema{Ref: "#/components/schemas/" + s.names[t]}
}

func (s *schemas) addFields(object *schema, t reflect.Type) {
	var embedded []reflect.Type
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		key := cmp.Or(name, field.Name)
		switch {
		case field.Anonymous && name == "" && field.Type.Kind() == reflect.Struct:
			embedded = append(embedded, field.Type)
		case name == "-" || !field.IsExported() || object.Properties[key] != nil:
		default:
			object.Properties[key] = s.of(field.Type)
			if s.replies && !slices.ContainsFunc(strings.Split(options, ","), func(o string) bool { return o == "omitempty" || o == "omitzero" }) {
				object.Required = append(object.Required, key)
			}
		}
	}
	for _, inner := range embedded { // last, as the outer fields hide theirs
		s.addFields(object, inner)
	}
}
