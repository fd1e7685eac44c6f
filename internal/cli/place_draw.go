package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/unit"
)

const (
	// stripWidth fits a table's widest column.
	stripWidth = 40
	// mostDrawn is the most cards whose drawing anyone would read.
	mostDrawn = 128
)

// A stripPiece is the part of a card that one holder has, in fractions of the card.
type stripPiece struct {
	holder   string
	from, to float64
}

// drawNodes draws each card of the nodes that hold something, unless there are too many.
func drawNodes(nodes []*place.Node, placed []place.Placed) *table {
	onNode := map[string][]place.Placed{}
	for _, w := range placed {
		onNode[w.Placement.Node] = append(onNode[w.Placement.Node], w)
	}
	t := &table{header: []string{"NODE", "GPU", "MODEL", "LAYOUT", "FREE"}}
	for _, n := range nodes {
		if len(onNode[n.Name]) == 0 {
			continue
		}
		for i := range n.Cards {
			card := &n.Cards[i]
			pieces, free := stripPieces(card, onNode[n.Name])
			model := strings.TrimPrefix(strings.TrimPrefix(card.Model, "NVIDIA "), "AMD Instinct ")
			t.add(text(n.Name), text(strconv.Itoa(card.Index)), text(model), text(drawStrip(pieces)), text(free))
		}
		if len(t.rows) > mostDrawn {
			return &table{}
		}
	}
	return t
}

// stripPieces lays slices out at their positions, and shares or fixed pieces one after another.
func stripPieces(card *place.Card, placed []place.Placed) (pieces []stripPiece, free string) {
	slots := 0
	if card.Sliced != nil {
		slots = card.Sliced.Slots
	}
	memory, freeSlots := card.Usable, slots
	for _, w := range placed {
		for _, hold := range w.Placement.Cards {
			switch {
			case hold.UUID != card.UUID:
			case hold.Share == 0:
				return []stripPiece{{w.Name, 0, 1}}, "none"
			case hold.Slice != nil && slots > 0:
				freeSlots -= hold.Slice.Size
				pieces = append(pieces, stripPiece{w.Name, float64(hold.Slice.Start) / float64(slots), float64(hold.Slice.Start+hold.Slice.Size) / float64(slots)})
			default:
				from := 1 - float64(memory)/float64(card.Usable)
				memory -= hold.Share
				pieces = append(pieces, stripPiece{w.Name, from, 1 - float64(memory)/float64(card.Usable)})
			}
		}
	}
	switch {
	case len(pieces) == 0:
		return nil, "all"
	case slots > 0 && freeSlots > 0:
		return pieces, fmt.Sprintf("%d of %d slots", freeSlots, slots)
	case slots > 0, memory <= 0:
		return pieces, "none"
	}
	return pieces, cardAmountText(card.Card, memory)
}

// drawStrip draws a card as "[train   ][w2 ]·····". A piece too narrow for brackets is drawn as bars.
func drawStrip(pieces []stripPiece) string {
	column := func(fraction float64) int { return min(stripWidth, int(math.Round(fraction*stripWidth))) }
	var strip strings.Builder
	at := 0
	for _, p := range slices.SortedStableFunc(slices.Values(pieces), func(a, b stripPiece) int { return cmp.Compare(a.from, b.from) }) {
		from := max(at, column(p.from))
		to := min(stripWidth, max(from+1, column(p.to)))
		strip.WriteString(strings.Repeat("·", from-at))
		if inside := to - from - len("[]"); inside > 0 {
			name := shorten(printable(p.holder), inside)
			strip.WriteString("[" + name + strings.Repeat(" ", inside-columns(name)) + "]")
		} else {
			strip.WriteString(strings.Repeat("|", to-from))
		}
		at = to
	}
	return strip.String() + strings.Repeat("·", stripWidth-at)
}

// cardAmountText gives a fraction for a trace's card, whose memory is not known.
func cardAmountText(card gpu.Card, amount unit.Bytes) string {
	if card.Memory == 0 {
		return fmt.Sprintf("%.3g of a card", float64(amount)/float64(max(1, card.Usable)))
	}
	return amount.String()
}
