package place

import (
	"cmp"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

// Mix is the shapes of request that are expected, and how often. The zero Mix, and
// a nil one, expect nothing in particular: policies then pack tightly and keep each
// node's CPUs in step with its cards. A Mix is not safe for use while it is changed.
type Mix struct {
	shapes []Shape
	at     map[shapeKey]int
}

// Shape is a request and its weight in a mix.
type Shape struct {
	Request job.Request
	Weight  float64
}

// shapeKey is all of a request that placement looks at.
type shapeKey struct {
	cpus                           unit.CPUs
	memory, gpuMemory, least, most unit.Bytes
	count, share, units            int
	vendor                         gpu.Vendor
	models                         string
}

func keyOf(r job.Request) shapeKey {
	g := &r.GPU
	return shapeKey{r.CPUs, r.Memory, g.Memory, g.MinMemory, g.MaxMemory, g.Count, g.Share, g.Units, g.Vendor, strings.Join(g.Models, "|")}
}

const (
	// learnedShapes is the most shapes that Observe keeps.
	learnedShapes = 256
	// fade is what each observed request leaves of the weight of those before it: half after about 2,000.
	fade = 1 - 1.0/3000
)

// Add gives r more weight and forgets nothing. It suits tasks that wait, added to a Clone of what was learned.
func (m *Mix) Add(r job.Request, weight float64) {
	if weight <= 0 {
		return
	}
	key := keyOf(r)
	at, known := m.at[key]
	if !known {
		if m.at == nil {
			m.at = map[shapeKey]int{}
		}
		at, m.at[key] = len(m.shapes), len(m.shapes)
		m.shapes = append(m.shapes, Shape{Request: r})
	}
	m.shapes[at].Weight += weight
}

// Observe learns of one more request. Older ones fade, and the rarest shape makes way when there are too many.
func (m *Mix) Observe(r job.Request) {
	rarest := 0
	for i := range m.shapes {
		if m.shapes[i].Weight *= fade; m.shapes[i].Weight < m.shapes[rarest].Weight {
			rarest = i
		}
	}
	if _, known := m.at[keyOf(r)]; !known && len(m.shapes) >= learnedShapes {
		delete(m.at, keyOf(m.shapes[rarest].Request))
		m.shapes[rarest], m.at[keyOf(r)] = Shape{Request: r}, rarest
	}
	m.Add(r, 1)
}

// Clone returns a copy that can be changed on its own.
func (m *Mix) Clone() *Mix {
	clone := &Mix{}
	for _, s := range m.Shapes() {
		clone.Add(s.Request, s.Weight)
	}
	return clone
}

// Shapes lists the shapes, heaviest first. Of equal ones, the one with more CPUs comes first.
func (m *Mix) Shapes() []Shape {
	if m == nil {
		return nil
	}
	shapes := slices.Clone(m.shapes)
	slices.SortStableFunc(shapes, func(a, b Shape) int {
		return cmp.Or(cmp.Compare(b.Weight, a.Weight), cmp.Compare(b.Request.CPUs, a.Request.CPUs))
	})
	return shapes
}
