package api

import (
	"fmt"
	"io"
	"strconv"
	"strings"
)

// metricsMedia is Prometheus's text format.
const metricsMedia = "text/plain; version=0.0.4; charset=utf-8"

// exposition gathers samples in any order, and writes each family's together.
type exposition struct{ families []*family }

type family struct {
	name, kind, help string
	samples          strings.Builder
}

func (e *exposition) family(name, kind, help string) *family {
	f := &family{name: name, kind: kind, help: help}
	e.families = append(e.families, f)
	return f
}

func (e *exposition) gauge(name, help string) *family { return e.family(name, "gauge", help) }

// add takes labels as names and values in turn.
func (f *family) add(value float64, labels ...string) { f.part("", value, labels...) }

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func (f *family) part(suffix string, value float64, labels ...string) {
	var pairs []string
	for i := 0; i+1 < len(labels); i += 2 {
		pairs = append(pairs, labels[i]+`="`+labelEscapes.Replace(strings.ToValidUTF8(labels[i+1], "\uFFFD"))+`"`)
	}
	if len(pairs) > 0 {
		suffix += "{" + strings.Join(pairs, ",") + "}"
	}
	fmt.Fprintf(&f.samples, "%s%s %s\n", f.name, suffix, decimal(value))
}

func decimal(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

func (e *exposition) write(w io.Writer) {
	for _, f := range e.families {
		if f.samples.Len() > 0 {
			fmt.Fprintf(w, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n%[4]s", f.name, f.help, f.kind, f.samples.String())
		}
	}
}
