package pricefeed

import (
	"io"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/price"
)

func isGPUHunt(s *sheet) bool {
	return s.has("instance_name", "location", "price", "gpu_count", "gpu_name", "gpu_memory", "spot")
}

// ReadGPUHunt reads one provider's CSV file from gpuhunt's catalog, keeping the machines with GPUs.
func ReadGPUHunt(r io.Reader, provider string, origin price.Origin, emit func(price.Offer)) error {
	s, err := openSheet(r, isGPUHunt)
	if err != nil {
		return err
	}
	return readGPUHunt(s, provider, &origin, emit)
}

func readGPUHunt(s *sheet, provider string, origin *price.Origin, emit func(price.Offer)) error {
	var (
		instance, location, hourly = s.column("instance_name"), s.column("location"), s.column("price")
		cpus, memory, disk         = s.column("cpu"), s.column("memory"), s.column("disk_size")
		count, model, cardMemory   = s.column("gpu_count"), s.column("gpu_name"), s.column("gpu_memory")
		spot, vendor, flags, arch  = s.column("spot"), s.column("gpu_vendor"), s.column("flags"), s.column("cpu_arch")
	)
	b := newBatch(origin)
	for s.next() {
		m := price.Machine{Provider: ProviderName(provider), InstanceType: s.name(instance)}
		maker := gpu.Vendor(strings.ToLower(s.text(vendor)))
		if !isGPU(s.text(model)) || maker != "" && maker != gpu.NVIDIA && maker != gpu.AMD ||
			slices.ContainsFunc(strings.Fields(s.text(flags)), isSpecial) || !s.cards(count, &m, 0) {
			continue
		}
		m.CPUs, m.Memory, m.Disk, m.Arch = s.cpus(cpus), s.gigabytes(memory), s.gigabytes(disk), ArchName(s.name(arch))
		region := s.name(location)
		if m.Provider == "runpod" {
			// The secure tier is listed by data centre, and the community tier by country.
			if m.Tier = "secure"; len(region) <= 2 {
				m.Tier = "community"
			}
		}
		listing := gpu.Listing{Name: s.name(model), Vendor: maker, Memory: s.gigabytes(cardMemory), Form: gpu.FormIn(m.InstanceType)}
		if m.Provider == "runpod" && strings.Contains(m.InstanceType, "MIG") && !strings.Contains(listing.Name, "MIG") {
			listing.Name += " MIG"
		}
		if amount, _ := s.dollars(hourly); b.identify(&m, listing) {
			b.add(m, region, amount, s.yes(spot))
		}
	}
	// The zip that holds the file has a checksum, so its last line need not prove it whole.
	if err := s.finish(false); err != nil {
		return err
	}
	b.flush(emit)
	return nil
}

// isSpecial reports whether a flag marks a row that cannot simply be rented at its price,
// such as a cluster or a calendar booking. One that croft does not know is taken to.
func isSpecial(flag string) bool { return flag != "oci-spot" }

// isGPU tells a card from no accelerator, and from the other kinds that feeds mix in.
func isGPU(name string) bool {
	name = strings.ToLower(name)
	for _, prefix := range [...]string{"tpu", "inferentia", "trainium", "gaudi", "virtex", "fpga"} {
		if strings.HasPrefix(name, prefix) {
			return false
		}
	}
	return name != ""
}
