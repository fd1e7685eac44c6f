package gpu

import "github.com/croft/croft/internal/core/unit"

// Slicing is a way of cutting a card.
type Slicing string

// The ways of cutting a card.
const (
	// MIG profiles may be mixed, each at one of its legal starts.
	MIG Slicing = "mig"
	// Partitions are AMD's modes: all pieces of a card have one profile.
	Partitions Slicing = "partitions"
	// Fixed pieces are defined by the user, and fit while the card's memory and units last.
	Fixed Slicing = "fixed"
)

// Geometry is how a card can be cut.
type Geometry struct {
	Slicing Slicing `json:"slicing"`
	// Slots counts the card's positions.
	Slots    int       `json:"slots,omitempty"`
	Profiles []Profile `json:"profiles"`
}

// Profile is a size of slice.
type Profile struct {
	// Name is bare, as in "2g.10gb".
	Name string `json:"name"`
	// ID is the driver's number for it on this card.
	ID int `json:"id,omitempty"`
	// Memory is what a task can really use.
	Memory unit.Bytes `json:"memory_bytes"`
	Units  int        `json:"units,omitempty"`
	// Max is the most that one card can have.
	Max int `json:"max,omitempty"`
	// A slice covers Size slots from one of Starts.
	Starts []int `json:"starts,omitempty"`
	Size   int   `json:"size,omitempty"`
	// Unverified marks a profile of croft's tables whose figures no driver's listing has confirmed.
	Unverified bool `json:"unverified,omitempty"`
}

// Links ranks the connection between each two of a machine's cards, by their
// place in its list: higher is better, and 0 is unknown.
type Links [][]int

// Among returns the links of a list made of the cards at these places. A place that l lacks is unknown.
func (l Links) Among(places []int) Links {
	if l == nil {
		return nil
	}
	among := make(Links, len(places))
	for i, from := range places {
		among[i] = make([]int, len(places))
		for j, to := range places {
			if from < len(l) && to < len(l[from]) {
				among[i][j] = l[from][to]
			}
		}
	}
	return among
}
