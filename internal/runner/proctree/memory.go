package proctree

import "time"

// resident is the memory of a process in bytes, as the cheap counters give it.
type resident struct {
	held   int64 // anonymous and shared memory, with shared pages counted in full
	mapped int64 // pages of files, which the kernel can drop
}

// meter follows the memory of one action.
type meter struct {
	now, peak int64
	mapped    int64 // the most file pages seen in any one process
	largest   int64 // the highest ru_maxrss among the reaped processes
	restUntil time.Time
}

// restFactor keeps exact readings, which walk page tables and stall the
// process that they measure, to about a twentieth of the time.
const restFactor = 20

// Sample returns the bytes that the action holds now, leaving out the page
// cache and counting shared pages once, and updates its peak. over says that
// the action must be ended for memory: either the allocation is above a limit
// that the kernel does not enforce, or the kernel has killed a process of it.
func (p *Process) Sample() (bytes int64, over bool) {
	g := p.group
	bytes = p.meter.measure(p.Pids())
	if p.finished {
		return bytes, p.result.OOMKilled
	}
	if limit := g.cfg.MemoryLimit; limit > 0 && !g.cgroups.limitsMemory() {
		total := bytes
		for _, other := range g.actions() {
			if other != p {
				total += other.meter.measure(other.Pids())
			}
		}
		over = total > limit
	}
	return bytes, over || p.oomKilled()
}

func (m *meter) measure(pids []int) int64 {
	var sum int64
	for _, pid := range pids {
		r := residentMemory(pid)
		sum += r.held
		m.mapped = max(m.mapped, r.mapped)
	}
	// Forked workers share most of their pages, so the sum is only a ceiling.
	switch start := time.Now(); {
	case len(pids) <= 1:
		m.now = sum
	case start.Before(m.restUntil):
		m.now = min(m.now, sum)
	default:
		m.now = min(sum, sumShares(pids))
		if m.now > m.peak {
			// Pages count twice if a process forks or exits during a reading,
			// so it takes two readings to set a record.
			m.now = min(m.now, sumShares(pids))
		}
		m.restUntil = start.Add(restFactor * time.Since(start))
	}
	m.peak = max(m.peak, m.now)
	return m.now
}

func sumShares(pids []int) int64 {
	var sum int64
	for _, pid := range pids {
		sum += proportionalMemory(pid)
	}
	return sum
}

// finalPeak adds what the kernel recorded, which catches a spike between samples.
func (m *meter) finalPeak(floor *rssFloor) int64 {
	if floor.exceededBy(m.largest) {
		return max(m.peak, m.largest-m.mapped)
	}
	return m.peak
}

// rssFloor is the ru_maxrss that a child reports without having used anything,
// because it lived in the runner's memory until it called exec.
type rssFloor int64

// rssSlack allows for the kernel's counters, which are batched by CPU.
const rssSlack = 2 << 20

func (f *rssFloor) exceededBy(rss int64) bool {
	if rss > int64(*f)+rssSlack {
		*f = rssFloor(inheritedRSS()) // it only grows, so most tasks need no fresh look
	}
	return rss > int64(*f)+rssSlack
}
