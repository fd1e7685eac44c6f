package clusterfile

import (
	"errors"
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

// Cluster is nodes with workloads on them.
type Cluster struct {
	// Nodes hold what Running holds.
	Nodes   []*place.Node
	Running []Running
	// Blocked are the workloads listed as unplaced.
	Blocked []Workload
}

// Running is a workload and what it holds.
type Running struct {
	Workload
	Placement place.Placement
}

// Placements reads `croft place --json`, or a bare list of what is placed, onto copies of
// nodes. It refuses placements that could not all be held at once.
func Placements(path string, nodes []*place.Node, workloads []Workload) (c Cluster, err error) {
	err = withFile(path, func(r io.Reader) error {
		c, err = ReadPlacements(path, r, nodes, workloads)
		return err
	})
	return c, err
}

// ReadPlacements is Placements for a stream, which messages call name.
func ReadPlacements(name string, r io.Reader, nodes []*place.Node, workloads []Workload) (Cluster, error) {
	doc, err := parse(name, r)
	if err != nil {
		return Cluster{}, err
	}
	s := seating{Doc: doc, lines: map[string]int{}}
	for _, n := range nodes {
		s.Nodes = append(s.Nodes, n.Clone())
		s.nodes.add(n.Name, s.Nodes[len(s.Nodes)-1])
	}
	for _, w := range workloads {
		s.workloads.add(w.Name, w)
	}
	lists := []yamldoc.Pair{{Key: "placed", Value: doc.Root}}
	if doc.Root.Kind == yamldoc.Null {
		doc.Errorf(1, "the file is empty; write it with `croft place --json`")
	} else if doc.Root.Kind != yamldoc.List {
		lists = doc.Fields(doc.Root, "a placements file", yamldoc.Keys{Known: []string{"placed", "unplaced", "policy"}})
	}
	for _, list := range lists {
		if list.Key == "policy" {
			continue
		}
		for _, item := range items(doc, list.Value, list.Key, "workload: w1, node: n1, gpus: [0]") {
			if spot, ok := s.readSpot(item); ok {
				s.add(spot, list.Key == "placed")
			}
		}
	}
	if err := doc.Err(); err != nil {
		return Cluster{}, err
	}
	return s.Cluster, nil
}

// seating is a placements file being read.
type seating struct {
	*yamldoc.Doc
	Cluster
	nodes     index[*place.Node]
	workloads index[Workload]
	lines     map[string]int
}

// index finds things by name.
type index[T interface{ *place.Node | Workload }] struct {
	names  []string
	values map[string]T
	misses int
}

func (x *index[T]) add(name string, value T) {
	if x.values == nil {
		x.values = map[string]T{}
	}
	x.names, x.values[name] = append(x.names, name), value
}

func (x *index[T]) find(what, name string) (T, error) {
	const mostHints = 50 // each costs a look at every name
	value, found := x.values[name]
	switch {
	case found:
		return value, nil
	case name == "":
		return value, fmt.Errorf("the placement names no %s; add %[1]s: NAME", what)
	}
	hint := ""
	if x.misses++; x.misses <= mostHints {
		hint = refuse.Hint(name, x.names)
	}
	return value, fmt.Errorf("the %ss file has no %[1]s %.64q%s", what, name, hint)
}

// A spot is where a file says that a workload is.
type spot struct {
	line                    int
	workload, node, profile string
	cards                   []int
	start                   *int
}

func (s *seating) readSpot(item *yamldoc.Node) (spot, bool) {
	at, valid := spot{line: item.Line}, true
	keys := yamldoc.Keys{Known: []string{"workload", "node", "gpus", "profile", "start", "estimated_performance", "reason"}}
	number := func(pair yamldoc.Pair, text string) int {
		n, err := farmfile.Count(text)
		if err != nil {
			s.Errorf(pair.Line, "%s: %v", pair.Key, err)
			valid = false
		}
		return n
	}
	for _, pair := range s.Fields(item, "a placement", keys) {
		if pair.Key == "gpus" {
			texts, ok := s.Texts(pair)
			valid = valid && ok
			for _, text := range texts {
				at.cards = append(at.cards, number(pair, text))
			}
			continue
		}
		text, ok := s.Text(pair)
		switch text = strings.TrimSpace(text); {
		case !ok:
			valid = false
		case pair.Key == "workload":
			at.workload = text
		case pair.Key == "node":
			at.node = text
		case pair.Key == "profile":
			at.profile = text
		case pair.Key == "start":
			at.start = new(number(pair, text))
		}
	}
	return at, valid
}

func (s *seating) add(at spot, placed bool) {
	w, err := s.workloads.find("workload", at.workload)
	if first, twice := s.lines[at.workload]; twice && err == nil {
		err = fmt.Errorf("workload %q is also on line %d; keep one", w.Name, first)
	}
	s.lines[at.workload] = at.line
	var n *place.Node
	if err == nil && placed {
		n, err = s.nodes.find("node", at.node)
	}
	switch {
	case err != nil:
		s.Errorf(at.line, "%v", err)
	case !placed:
		s.Blocked = append(s.Blocked, w)
	default:
		p, err := at.hold(n, w.Request)
		if err != nil {
			s.Errorf(at.line, "workload %q cannot be there on node %q: %v", w.Name, n.Name, err)
			return
		}
		n.Take(p)
		s.Running = append(s.Running, Running{w, p})
	}
}

// hold asks the placer for r on a node that has nothing but the spot, so that the placer's rules judge it.
func (at spot) hold(n *place.Node, r job.Request) (place.Placement, error) {
	if len(at.cards) != r.GPU.Cards() {
		return place.Placement{}, fmt.Errorf("it asks for %s, but gpus lists %s; correct one of the files", r.GPU, unit.Count(len(at.cards), "card"))
	}
	only := *n
	only.Cards = nil
	for i, index := range at.cards {
		switch {
		case index >= len(n.Cards):
			return place.Placement{}, fmt.Errorf("there is no GPU %d; the node has %s, numbered from 0", index, unit.Count(len(n.Cards), "card"))
		case slices.Contains(at.cards[:i], index):
			return place.Placement{}, fmt.Errorf("GPU %d is listed twice; keep one", index)
		}
		only.Cards = append(only.Cards, n.Cards[index])
		only.Cards[i].Reshape = false
	}
	if at.profile != "" {
		if len(only.Cards) != 1 {
			return place.Placement{}, errors.New("a slice is part of one card; leave profile out")
		}
		card := &only.Cards[0]
		slice, err := at.slice(card)
		if err != nil {
			return place.Placement{}, err
		}
		slice.UUID = "listed" // the placer hands out only slices that have one
		card.MIG, card.Slices = true, []gpu.Slice{slice}
		if !only.CardsFit(r.GPU) {
			return place.Placement{}, fmt.Errorf("a %s slice of the %s does not serve its request for %s; correct one of the files", at.profile, card.Model, r.GPU)
		}
	}
	p, ok := place.Best([]*place.Node{&only}, r)
	if !ok {
		return p, at.refusal(&only, r)
	}
	for i, hold := range p.Cards {
		if p.Cards[i].Card = n.Card(hold.UUID).Card; hold.Slice != nil {
			hold.Slice.UUID = ""
		}
	}
	return p, nil
}

func (at spot) refusal(only *place.Node, r job.Request) error {
	if at.profile == "" && len(only.Cards) == 1 && len(only.Cards[0].Held) > 0 {
		return fmt.Errorf("GPU %d is cut into slices; give its profile and start", at.cards[0])
	}
	return fmt.Errorf("it asks for %s, and %s; correct one of the files", r, only.Shortage(r))
}

// slice returns the spot's slice, if the card can have it beside those that are held.
func (at spot) slice(card *place.Card) (gpu.Slice, error) {
	if card.Sliced == nil {
		return gpu.Slice{}, fmt.Errorf("GPU %d is not sliced; leave profile out, or give the node sharing: mig", card.Index)
	}
	var names []string
	for _, p := range card.Sliced.Profiles {
		names = append(names, p.Name)
	}
	if !slices.Contains(names, at.profile) {
		return gpu.Slice{}, fmt.Errorf("GPU %d has no profile %.64q%s", card.Index, at.profile, refuse.Hint(at.profile, names))
	}
	p := card.Sliced.Profiles[slices.Index(names, at.profile)]
	s := gpu.Slice{Profile: p.Name, Memory: p.Memory, Units: p.Units, Size: max(1, p.Size)}
	switch {
	case at.start != nil && (len(p.Starts) == 0 || slices.Contains(p.Starts, *at.start)):
		s.Start = *at.start
	case len(p.Starts) > 0:
		return s, fmt.Errorf("a %s slice starts at one of %v; give one as start", p.Name, p.Starts)
	default:
		for slices.ContainsFunc(card.Held, func(held gpu.Slice) bool { return held.Start == s.Start }) {
			s.Start++
		}
	}
	memory, units := s.Memory, s.Units
	for _, held := range card.Held {
		switch memory, units = memory+held.Memory, units+held.Units; {
		case held.Overlaps(s):
			return s, fmt.Errorf("its slice overlaps the %s at %d of GPU %d; move one", held.Profile, held.Start, card.Index)
		case card.Sliced.Slicing == gpu.Partitions && held.Profile != s.Profile:
			return s, fmt.Errorf("GPU %d is in mode %s, and a card has one mode; move one", card.Index, held.Profile)
		}
	}
	if card.Whole || card.Sliced.Slicing == gpu.Fixed && (memory > card.Usable || card.Units > 0 && units > card.Units) {
		return s, fmt.Errorf("GPU %d has no room left for a %s; move something off it", card.Index, p.Name)
	}
	return s, nil
}
