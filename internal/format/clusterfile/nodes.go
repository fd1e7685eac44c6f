package clusterfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/farmfile"
	"github.com/croft/croft/internal/format/yamldoc"
)

// The amounts of a node that states none. No file's workloads can use them up.
const (
	UnlimitedCPUs   unit.CPUs  = 1 << 50
	UnlimitedMemory unit.Bytes = 1 << 62
)

// maxCards keeps a short file from taking all of the memory.
const maxCards = 1 << 20

func nodeKind() kind {
	return kind{
		one: "node", many: "nodes", trace: []string{"sn", "cpu_milli", "memory_mib", "gpu", "model"}, required: 5,
		keys: yamldoc.Keys{
			Known:   []string{"name", "cpus", "memory", "cards", "sharing", "profiles"},
			Instead: map[string]string{"gpu": "cards", "gpus": "cards", "mem": "memory", "ram": "memory", "id": "name"},
		},
	}
}

// Nodes reads a file of at least one node. Their cards are pretend, and may be sliced at will.
func Nodes(path string) (nodes []*place.Node, warnings []string, err error) {
	err = withFile(path, func(r io.Reader) error {
		nodes, warnings, err = ReadNodes(path, r)
		return err
	})
	return nodes, warnings, err
}

// ReadNodes is Nodes for a stream, which messages call name.
func ReadNodes(name string, r io.Reader) (nodes []*place.Node, warnings []string, err error) {
	cards := 0
	err = nodeKind().each(name, r, func(s *source, e entry) {
		if cards > maxCards {
			return
		}
		var n *place.Node
		if e.row != nil {
			n = traceNode(e)
		} else {
			fleet := s.readFleet(e)
			n = nodeOf(fleet)
			at := slices.IndexFunc(n.Cards, func(c place.Card) bool { return c.Sliced == nil })
			if at >= 0 && fleet.Sharing == farm.ShareMIG {
				warnings = append(warnings, fmt.Sprintf("%s:%d: croft knows no slices of the %s, so it is used whole; to divide it, give profiles or sharing: memory",
					name, e.line, n.Cards[at].Model))
			}
		}
		if cards += len(n.Cards); cards > maxCards {
			s.Errorf(e.line, "the nodes have more than %s cards; use fewer", unit.Thousands(maxCards))
		}
		nodes = append(nodes, n)
	})
	switch {
	case err != nil:
		return nil, nil, err
	case len(nodes) == 0:
		return nil, nil, refuse.Errorf(`%s: there are no nodes; list at least one, as in nodes: [{name: n1, cards: "A100-40GB:4"}]`, name)
	}
	return nodes, warnings, nil
}

func traceNode(e entry) *place.Node {
	n := &place.Node{
		Name: e.name, Shares: true,
		CPUs:   unit.CPUs(e.row.number("cpu_milli", int64(job.MaxCPUs))),
		Memory: unit.Bytes(e.row.number("memory_mib", int64(job.MaxBytes/unit.MiB))) * unit.MiB,
	}
	for i := range int(e.row.number("gpu", gpu.MaxCount)) {
		n.Cards = append(n.Cards, place.OpaqueCard(e.name, i, e.row.text("model")))
	}
	return n
}

// readFleet reads a node as the fleet of one machine that it would be in a farm.
func (s *source) readFleet(e entry) farm.Fleet {
	f := farm.Fleet{Name: e.name, Sharing: farm.ShareMemory}
	for _, pair := range e.pairs {
		switch pair.Key {
		case "profiles":
			f.Profiles = farmfile.Profiles(s.Doc, pair)
		case "cards":
			if groups, ok := s.Texts(pair); ok && len(groups) > 0 {
				var err error
				if f.Cards, err = gpu.Declare(strings.Join(groups, ","), e.name); err != nil {
					s.Errorf(pair.Line, "%v", err)
				}
			}
		default:
			if text, ok := s.Text(pair); ok {
				s.check(pair.Line, pair.Key, setNodeValue(&f, pair.Key, text))
			}
		}
	}
	if err := f.CheckSharing(); err != nil {
		s.Errorf(e.line, "%v", err)
	}
	return f
}

func setNodeValue(f *farm.Fleet, key, text string) (err error) {
	var zero bool
	switch key {
	case "sharing":
		var sharing farm.Sharing
		sharing, err = farm.ParseSharing(text)
		f.Sharing = cmp.Or(sharing, f.Sharing)
	case "cpus":
		f.CPUs, err = bounded(text, unit.ParseCPUs, job.MaxCPUs)
		zero = f.CPUs == 0
	default:
		f.Memory, err = bounded(text, unit.ParseBytes, job.MaxBytes)
		zero = f.Memory == 0
	}
	if err == nil && zero {
		return errors.New("with 0 nothing could run; give more, or leave it out for no limit")
	}
	return err
}

func nodeOf(f farm.Fleet) *place.Node {
	n := &place.Node{Name: f.Name, CPUs: cmp.Or(f.CPUs, UnlimitedCPUs), Memory: cmp.Or(f.Memory, UnlimitedMemory), Shares: f.Sharing == farm.ShareMemory}
	for _, card := range f.Cards {
		sliced := f.Sliced(card)
		n.Cards = append(n.Cards, place.Card{Card: card, Sliced: sliced, Reshape: sliced != nil})
	}
	return n
}
