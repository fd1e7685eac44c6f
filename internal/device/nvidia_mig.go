package device

import (
	"fmt"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
)

// migDevice is a compute instance in the XML, which has no UUID or profile.
// Those of one GPU instance each report all of its memory.
type migDevice struct {
	Index    field `xml:"index"`
	Instance field `xml:"gpu_instance_id"`
	Units    field `xml:"device_attributes>shared>multiprocessor_count"`
	Memory   field `xml:"fb_memory_usage>total"`
}

// migListing is a compute instance in `nvidia-smi -L`.
type migListing struct {
	card, device int
	uuid         string
	profile      string // of its GPU instance: 3g.71gb for a 1c.3g.71gb
	part, whole  int    // compute slices in it and in its GPU instance: 1 and 3
}

func parseMIGListing(text string) []migListing {
	var listing []migListing
	card := -1
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "GPU ") {
			if _, err := fmt.Sscanf(line, "GPU %d:", &card); err != nil {
				card = -1
			}
			continue
		}
		entry := migListing{card: card}
		if _, err := fmt.Sscanf(line, "MIG %s Device %d: (UUID: %s", &entry.profile, &entry.device, &entry.uuid); err != nil {
			continue
		}
		entry.uuid = strings.TrimSuffix(entry.uuid, ")")
		if part, profile, split := strings.Cut(entry.profile, "c."); split {
			entry.part, _ = field(part).number()
			entry.profile = profile
		}
		whole, _, _ := strings.Cut(entry.profile, "g.")
		entry.whole, _ = field(whole).number()
		if entry.part == 0 {
			entry.part = entry.whole
		}
		listing = append(listing, entry)
	}
	return listing
}

// slices returns one slice for each GPU instance in c's listing. Where an instance is split
// into compute instances, the slice has the UUID and the units of the largest.
func (c nvidiaCard) slices(listing []migListing) []gpu.Slice {
	if len(c.MIGDevices) == 0 {
		return listedSlices(listing)
	}
	var result []gpu.Slice
	position := map[int]int{}
	for _, device := range c.MIGDevices {
		slice := gpu.Slice{Memory: orZero(device.Memory.size("MiB"))}
		slice.Units, _ = device.Units.number()
		index, numbered := device.Index.number()
		if at := slices.IndexFunc(listing, func(l migListing) bool { return numbered && l.device == index }); at >= 0 {
			slice.UUID, slice.Profile = listing[at].uuid, listing[at].profile
		}
		instance, known := device.Instance.number()
		slice.Instance = instance
		if at, seen := position[instance]; seen && known {
			if slice.Units > result[at].Units {
				result[at] = slice
			}
			continue
		}
		if known {
			position[instance] = len(result)
		}
		result = append(result, slice)
	}
	return result
}

// listedSlices has no instance ids to go by, so it takes neighbouring compute instances of
// one profile for one GPU instance until that is full. Their memory stays unknown, because
// a profile's name overstates it.
func listedSlices(listing []migListing) []gpu.Slice {
	var result []gpu.Slice
	room, largest := 0, 0
	for _, entry := range listing {
		last := len(result) - 1
		if last < 0 || result[last].Profile != entry.profile || entry.part > room || entry.part == entry.whole {
			result = append(result, gpu.Slice{UUID: entry.uuid, Profile: entry.profile})
			room, largest = entry.whole, entry.part
		} else if entry.part > largest {
			result[last].UUID, largest = entry.uuid, entry.part
		}
		room -= entry.part
	}
	return result
}
