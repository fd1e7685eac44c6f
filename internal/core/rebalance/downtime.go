package rebalance

import (
	"time"

	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/unit"
)

// The constants of Downtime. They are round assumptions, not measurements.
const (
	// restart covers stopping a program, and starting it until it reads its checkpoint.
	restart = 20 * time.Second
	// slicing covers making a slice.
	slicing = 2 * time.Second
	// Bytes a second: written to disk, read back, and copied over 10 Gbit Ethernet.
	writeRate   = 512 * unit.MiB
	readRate    = unit.GiB
	networkRate = unit.GiB
)

// Downtime estimates how long w does no work if it moves: its checkpoint is written, copied
// if the node changes and read back, a new slice is made, and the program restarts.
func Downtime(w Workload, to place.Placement) unit.Duration {
	size := float64(w.saved())
	seconds := size/float64(writeRate) + size/float64(readRate)
	if to.Node != w.Placement.Node {
		seconds += size / float64(networkRate)
	}
	total := restart + time.Duration(seconds*1000)*time.Millisecond
	if len(to.Cards) > 0 && to.Cards[0].Slice != nil && to.Cards[0].Slice.UUID == "" {
		total += slicing
	}
	return unit.Duration(total)
}

// saved is the checkpoint's size, or else the most that it is likely to be: the memory
// held on cards, or on the host where the cards' is not known.
func (w Workload) saved() unit.Bytes {
	if w.Save != nil {
		return *w.Save
	}
	var size unit.Bytes
	for _, hold := range w.Placement.Cards {
		switch {
		case hold.Memory == 0:
		case w.Request.GPU.Memory > 0:
			size += w.Request.GPU.Memory
		case hold.Share > 0:
			size += hold.Share
		default:
			size += hold.Usable
		}
	}
	if size == 0 {
		return w.Placement.Memory
	}
	return size
}
