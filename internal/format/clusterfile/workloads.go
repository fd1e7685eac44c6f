package clusterfile

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/farmfile"
	"github.com/croft/croft/internal/format/yamldoc"
)

// Workload is a request, and what it takes to move it once it runs.
type Workload struct {
	place.Workload
	Resumable bool
	// CheckpointSize is nil when it was not given.
	CheckpointSize *unit.Bytes
}

// Requests returns the workloads as placement takes them.
func Requests(workloads []Workload) []place.Workload {
	requests := make([]place.Workload, len(workloads))
	for i, w := range workloads {
		requests[i] = w.Workload
	}
	return requests
}

func workloadKind() kind {
	return kind{
		one: "workload", many: "workloads", trace: []string{"name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli", "gpu_spec"}, required: 5,
		keys: yamldoc.Keys{
			Known: []string{"name", "gpu", "gpu_mem", "gpu_units", "cpus", "memory", "disk", "time", "resumable", "checkpoint_size"},
			Instead: map[string]string{
				"cards": "gpu", "vendor": "gpu", "vram": "gpu_mem", "gpumemory": "gpu_mem", "units": "gpu_units",
				"computeunits": "gpu_units", "mem": "memory", "ram": "memory", "id": "name",
			},
		},
	}
}

// Workloads reads a file of workloads, which may have none. A model is an error if neither
// croft nor any of nodes knows it, except in openb's CSV, where models are only labels.
func Workloads(path string, nodes []*place.Node) (workloads []Workload, err error) {
	err = withFile(path, func(r io.Reader) error {
		workloads, err = ReadWorkloads(path, r, nodes)
		return err
	})
	return workloads, err
}

// ReadWorkloads is Workloads for a stream, which messages call name.
func ReadWorkloads(name string, r io.Reader, nodes []*place.Node) ([]Workload, error) {
	var workloads []Workload
	known := modelsOf(nodes)
	err := workloadKind().each(name, r, func(s *source, e entry) {
		w := Workload{Workload: place.Workload{Name: e.name}}
		if e.row != nil {
			w.Request = s.traceRequest(e.row)
		}
		for _, pair := range e.pairs {
			if text, ok := s.Text(pair); ok {
				s.check(pair.Line, pair.Key, w.set(pair.Key, text, known))
			}
		}
		if e.row == nil {
			if err := w.Request.GPU.Validate(); err != nil {
				s.Errorf(e.line, "%s", strings.NewReplacer("--gpu-", "gpu_", "--gpu", "gpu").Replace(err.Error()))
			}
		}
		workloads = append(workloads, w)
	})
	if err != nil {
		return nil, err
	}
	return workloads, nil
}

func (w *Workload) set(key, text string, known *models) (err error) {
	r := &w.Request
	switch key {
	case "gpu":
		if r.GPU.Spec, err = gpu.ParseSpec(text); err == nil {
			err = known.check(r.GPU.Models)
		}
	case "gpu_mem":
		if r.GPU.Memory, err = bounded(text, unit.ParseBytes, job.MaxBytes); err == nil && r.GPU.Memory == 0 {
			err = fmt.Errorf("%.64q asks for nothing; give a size, or leave it out", text)
		}
	case "gpu_units":
		r.GPU.Units, err = farmfile.Count(text)
	case "cpus":
		r.CPUs, err = bounded(text, unit.ParseCPUs, job.MaxCPUs)
		r.CPUs = cmp.Or(r.CPUs, place.NoCPUs)
	case "memory":
		r.Memory, err = bounded(text, unit.ParseBytes, job.MaxBytes)
	case "disk":
		r.Disk, err = bounded(text, unit.ParseBytes, job.MaxBytes)
	case "time":
		r.Time, err = unit.ParseDuration(text)
	case "resumable":
		w.Resumable, err = farmfile.Bool(text)
	case "checkpoint_size":
		w.CheckpointSize = new(unit.Bytes)
		*w.CheckpointSize, err = bounded(text, unit.ParseBytes, job.MaxBytes)
	}
	return err
}

func (s *source) traceRequest(row *row) job.Request {
	const whole = 1000
	r := job.Request{
		CPUs:   cmp.Or(unit.CPUs(row.number("cpu_milli", int64(job.MaxCPUs))), place.NoCPUs),
		Memory: unit.Bytes(row.number("memory_mib", int64(job.MaxBytes/unit.MiB))) * unit.MiB,
	}
	count, each := int(row.number("num_gpu", gpu.MaxCount)), int(row.number("gpu_milli", whole))
	switch {
	case row.failed, count == 0 && (each == 0 || each == whole):
		return r
	case each == whole:
		r.GPU.Count = count
	case count == 1 && each > 0:
		r.GPU.Share = each
	default:
		s.Errorf(row.line, "num_gpu %d and gpu_milli %d do not go together; give 1 and a share of that card, or a count and 1000", count, each)
	}
	for label := range strings.SplitSeq(row.text("gpu_spec"), "|") {
		// Repeats stay, since FGD tells shapes apart by this column as it is written.
		if label = strings.TrimSpace(label); label != "" {
			r.GPU.Models = append(r.GPU.Models, label)
		}
	}
	return r
}

// models knows the cards that workloads may name besides the catalogue's.
type models struct {
	cards []gpu.Card
	names []string
	found map[string]bool
}

func modelsOf(nodes []*place.Node) *models {
	m := &models{found: map[string]bool{}}
	for _, n := range nodes {
		for i := range n.Cards {
			if card := &n.Cards[i]; !m.found[card.Model] {
				m.cards, m.names, m.found[card.Model] = append(m.cards, card.Card), append(m.names, card.Model), true
			}
		}
	}
	return m
}

// check lets a list through if it has one known model, as it may be written for several clusters.
func (m *models) check(list []string) error {
	for _, model := range list {
		if m.found[model] || gpu.KnownModel(model) || slices.ContainsFunc(m.cards, gpu.Spec{Models: []string{model}}.Matches) {
			m.found[model] = true
			return nil
		}
	}
	if len(list) == 0 {
		return nil
	}
	if near := refuse.Nearest(list[0], slices.Concat(gpu.ModelNames(), m.names, []string{string(gpu.NVIDIA), string(gpu.AMD)})); near != "" {
		return fmt.Errorf("unknown model %.64q; did you mean %q?", list[0], near)
	}
	return fmt.Errorf("unknown model %.64q, which no node has%s", list[0], refuse.Hint("", m.names))
}
