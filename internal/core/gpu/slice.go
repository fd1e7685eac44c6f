package gpu

// Is reports whether two slices of one card are the same. One that has yet to be made is known by its place.
func (s Slice) Is(other Slice) bool {
	if s.UUID != "" && other.UUID != "" {
		return s.UUID == other.UUID
	}
	return s.Profile == other.Profile && s.Start == other.Start
}

// Overlaps reports whether two slices of one card cover a slot in common.
func (s Slice) Overlaps(other Slice) bool {
	return s.Start < other.Start+other.Size && other.Start < s.Start+s.Size
}
