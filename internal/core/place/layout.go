package place

import (
	"cmp"
	"slices"

	"github.com/croft/croft/internal/core/gpu"
)

// A layout is the state of a sliced card's slices.
type layout struct {
	card *Card
	// used are held or busy, made yet or not.
	used []gpu.Slice
	// idle exist and can be handed out.
	idle []gpu.Slice
	// spare exist and can be removed: the idle ones, and those that are to go already.
	spare []gpu.Slice
	// rooms remembers room for each of the geometry's profiles, beside used.
	rooms []int
}

// An opening is a slice that could be held.
type opening struct {
	slice  gpu.Slice
	exists bool
	// oversize counts the smaller sizes of slice that would have held the request.
	oversize int
}

func (c *Card) layout() *layout {
	l := &layout{card: c, used: slices.Clip(c.Held)}
	for _, s := range c.Slices {
		s = c.known(s)
		isThis := s.Is
		// With no position to go by, it may be the one that was made for a holder.
		mayBeThis := func(h gpu.Slice) bool { return s.Size == 0 && s.UUID != "" && h.UUID == "" && h.Profile == s.Profile }
		switch {
		case slices.ContainsFunc(c.Held, func(h gpu.Slice) bool { return s.Is(h) && (h.UUID != "" || s.Size > 0) }):
		case slices.Contains(c.Busy, s.UUID), slices.ContainsFunc(c.Held, mayBeThis):
			l.used = append(l.used, s)
		case s.UUID == "": // nothing can run in it
			l.spare = append(l.spare, s)
		case slices.ContainsFunc(c.Doomed, isThis), slices.ContainsFunc(c.Held, func(h gpu.Slice) bool { return h.UUID == "" && s.Size > 0 && l.clash(&h, &s) }):
			l.spare = append(l.spare, s)
		default:
			l.idle, l.spare = append(l.idle, s), append(l.spare, s)
		}
	}
	return l
}

// clash reports whether two slices cannot be on the card together, or may not for all that is known.
func (l *layout) clash(a, b *gpu.Slice) bool {
	switch slicing := l.card.Sliced.Slicing; {
	case slicing == gpu.Partitions && a.Profile != b.Profile:
		return true
	case a.Size == 0 || b.Size == 0:
		return slicing != gpu.Fixed
	}
	return a.Overlaps(*b)
}

// admits reports whether s, of profile p, could be made beside others.
func (l *layout) admits(others []gpu.Slice, p *gpu.Profile, s gpu.Slice) bool {
	alike, memory, units := 1, s.Memory, s.Units
	for i := range others {
		other := &others[i]
		if l.clash(&s, other) {
			return false
		}
		if other.Profile == p.Name {
			alike++
		}
		memory, units = memory+other.Memory, units+other.Units
	}
	if p.Max > 0 && alike > p.Max {
		return false
	}
	return len(p.Starts) > 0 && l.card.Sliced.Slicing != gpu.Fixed || memory <= l.card.Usable && (l.card.Units == 0 || units <= l.card.Units)
}

// makeable lists the slices of a profile that could each be made beside others.
// A piece with no positions of its own is numbered with the lowest free one.
func (l *layout) makeable(others []gpu.Slice, p *gpu.Profile) []gpu.Slice {
	s := gpu.Slice{Profile: p.Name, Memory: p.Memory, Units: p.Units, Size: max(1, p.Size)}
	starts := p.Starts
	if len(starts) == 0 {
		for slices.ContainsFunc(others, s.Overlaps) {
			s.Start++
		}
		starts = []int{s.Start}
	}
	var found []gpu.Slice
	for _, s.Start = range starts {
		if l.admits(others, p, s) {
			found = append(found, s)
		}
	}
	return found
}

// openings lists the ways to have the smallest slice that there is room for on
// those terms, or the largest. It offers to make one only if none of that size is idle.
func (l *layout) openings(t *terms, largest bool) []opening {
	var found []opening
	offer := func(o opening) {
		if len(found) > 0 {
			order := cmp.Compare(o.oversize, found[0].oversize)
			if largest {
				order = -order
			}
			if order > 0 || order == 0 && !o.exists && (found[0].exists || found[0].slice.Profile != o.slice.Profile) {
				return
			}
			if order < 0 {
				found = found[:0]
			}
		}
		found = append(found, o)
	}
	for _, s := range l.idle {
		if t.heldBy(s) {
			offer(opening{slice: s, exists: true, oversize: l.oversize(t, s)})
		}
	}
	if !l.card.Reshape {
		return found
	}
	for _, p := range t.profiles {
		for _, s := range l.makeable(l.used, p) {
			offer(opening{slice: s, oversize: l.oversize(t, s)})
		}
		if !largest && len(found) > 0 && !found[0].exists {
			break
		}
	}
	return found
}

func (l *layout) oversize(t *terms, s gpu.Slice) int {
	sizes := 0
	for i, p := range t.profiles {
		if i > 0 && (p.Memory != t.profiles[i-1].Memory || p.Units != t.profiles[i-1].Units) {
			sizes++
		}
		if p.Name == s.Profile {
			return sizes
		}
	}
	// The geometry does not list it, or lists it with less than the driver gave it.
	sizes = 0
	for _, p := range t.profiles {
		if p.Memory < s.Memory {
			sizes++
		}
	}
	return sizes
}

// largest is the largest slice that could be had now.
func (l *layout) largest() (gpu.Slice, bool) {
	found := l.openings(&terms{profiles: l.card.profiles()}, true)
	if len(found) == 0 {
		return gpu.Slice{}, false
	}
	return slices.MaxFunc(found, func(a, b opening) int { return cmp.Compare(a.slice.Memory, b.slice.Memory) }).slice, true
}

// removals lists the spare slices that are in the way of an opening.
func (l *layout) removals(o opening) []gpu.Slice {
	if o.exists {
		return nil
	}
	var remove []gpu.Slice
	kept, p := slices.Clone(l.used), l.card.profile(o.slice.Profile)
	for _, s := range l.spare {
		if kept = append(kept, s); !l.admits(kept, p, o.slice) {
			kept, remove = kept[:len(kept)-1], append(remove, s)
		}
	}
	return remove
}

// room counts how many slices of a profile could be made at once, beside those in use and extra.
func (l *layout) room(p *gpu.Profile, extra ...gpu.Slice) int {
	const most = 64 // bounds the work for a tiny piece of a user's
	var space [16]gpu.Slice
	all, count := append(append(space[:0], l.used...), extra...), 0
	for _, start := range p.Starts {
		if s := (gpu.Slice{Profile: p.Name, Memory: p.Memory, Units: p.Units, Start: start, Size: max(1, p.Size)}); l.admits(all, p, s) {
			all, count = append(all, s), count+1
		}
	}
	for ; len(p.Starts) == 0 && count < most; count++ {
		next := l.makeable(all, p)
		if len(next) == 0 {
			break
		}
		all = append(all, next[0])
	}
	return count
}

// free is the compute that no slice in use has, in thousandths of the card.
func (l *layout) free() float64 {
	free := 1.0
	for _, s := range l.used {
		free -= l.card.compute(s.Memory, s.Units)
	}
	return thousand * max(0, free)
}
