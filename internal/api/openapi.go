package api

import (
	"fmt"
	"net/http"
	"strings"
	"unicode"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

// document is as much of OpenAPI 3.0 as describes the table.
type document struct {
	OpenAPI string `json:"openapi"`
	Info    struct {
		Title       string `json:"title"`
		Version     string `json:"version"`
		Description string `json:"description"`
	} `json:"info"`
	Paths      map[string]map[string]operation `json:"paths"`
	Components struct {
		Schemas  map[string]*schema        `json:"schemas"`
		Security map[string]securityScheme `json:"securitySchemes"`
	} `json:"components"`
}

type securityScheme struct {
	Type   string `json:"type"`
	Scheme string `json:"scheme"`
}

type operation struct {
	ID          string                `json:"operationId"`
	Summary     string                `json:"summary"`
	Description string                `json:"description"`
	Access      access                `json:"x-access"`
	Security    []map[string][]string `json:"security"`
	Parameters  []parameter           `json:"parameters,omitempty"`
	Body        *payload              `json:"requestBody,omitempty"`
	Responses   map[string]payload    `json:"responses"`
}

type parameter struct {
	Name        string  `json:"name"`
	In          string  `json:"in"`
	Description string  `json:"description,omitempty"`
	Required    bool    `json:"required,omitempty"`
	Schema      *schema `json:"schema"`
}

type payload struct {
	Description string               `json:"description"`
	Content     map[string]mediaType `json:"content"`
}

type mediaType struct {
	Schema *schema `json:"schema"`
}

// openAPI makes the document at each request, so that a server which is never asked keeps none.
func (r routes) openAPI(w http.ResponseWriter, _ *http.Request) error {
	writeJSON(w, http.StatusOK, describe(r.table(), r.Self.Version))
	return nil
}

func describe(table []route, version string) document {
	doc := document{OpenAPI: "3.0.3", Paths: map[string]map[string]operation{}}
	doc.Info.Title, doc.Info.Version = "croft", version
	doc.Info.Description = "Fields are added between releases, and never renamed or removed. Unknown fields in a request are refused. " +
		"Sizes are bytes, and durations seconds. On a Unix socket the caller's account takes the place of a token."
	types := newSchemas()
	// Bodies go first: a request may leave any field out, so a type that both use requires none.
	for _, rt := range table {
		types.content(rt.body)
	}
	types.replies = true
	for _, rt := range table {
		method, path, _ := strings.Cut(strings.ReplaceAll(rt.pattern, "...}", "}"), " ")
		if doc.Paths[path] == nil {
			doc.Paths[path] = map[string]operation{}
		}
		doc.Paths[path][strings.ToLower(method)] = types.operation(rt, method, path)
	}
	doc.Components.Schemas = types.named
	doc.Components.Security = map[string]securityScheme{"token": {"http", "bearer"}}
	return doc
}

func (s *schemas) operation(rt route, method, path string) operation {
	words := strings.FieldsFunc(strings.TrimPrefix(path, "/v1"), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	op := operation{
		ID: strings.ToLower(method) + "_" + strings.Join(words, "_"), Summary: rt.summary, Description: rt.needs.sentence(), Access: rt.needs,
		Security: []map[string][]string{},
		Responses: map[string]payload{
			"200":     {"Done.", s.content(rt.reply)},
			"default": {"Not done. After 429, repeat the request when Retry-After says.", s.content(jsonOf[Problem]())},
		},
	}
	if rt.needs != anyone {
		op.Security = append(op.Security, map[string][]string{"token": {}})
	}
	if len(rt.aliases) > 0 {
		op.Description += " Also at " + strings.Join(rt.aliases, " and ") + "."
	}
	if limit := rt.limit; rt.body.media != "" {
		if op.Body = (&payload{"Bytes.", s.content(rt.body)}); rt.body.media == jsonMedia {
			op.Body.Description = fmt.Sprintf("At most %s.", unit.Bytes(min(limit, guestBody)))
		}
	}
	for segment := range strings.SplitSeq(path, "/") {
		if name := strings.Trim(segment, "{}"); name != segment {
			op.Parameters = append(op.Parameters, parameterOf(name, "path"))
		}
	}
	for _, key := range rt.keys {
		op.Parameters = append(op.Parameters, parameterOf(key, "query"))
	}
	return op
}

func parameterOf(name, in string) parameter {
	p := parameter{Name: name, In: in, Required: in == "path", Schema: &schema{Type: "string"}}
	switch name {
	case "job":
		p.Description = "An id, or the name of a job of the caller's."
	case "limit", "from", "after":
		p.Schema.Type = "integer"
	case "state":
		for _, state := range job.States {
			p.Schema.Enum = append(p.Schema.Enum, string(state))
		}
		p.Schema = &schema{Type: "array", Items: p.Schema}
	case "thorough", "brief", "preview", "can_travel":
		p.Description = "On if it is present, with any value."
	}
	return p
}

func (a access) sentence() string {
	switch a {
	case anyone:
		return "Needs no token."
	case keepers:
		return "For the job's owner, and admins."
	case owners:
		return "For the job's owner alone."
	default:
		return fmt.Sprintf("Needs at least the role %s.", a)
	}
}
