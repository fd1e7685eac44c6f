package runner

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/device"
	"github.com/croft/croft/internal/runner/proctree"
	"github.com/croft/croft/internal/runner/spool"
)

const (
	// Cards are read often where a share must be enforced or a task is young, and otherwise seldom.
	readOften  = 500 * time.Millisecond
	readSeldom = 5 * time.Second
	youngTask  = 10 * time.Second
)

// cardWatch measures the running action's use of its cards, off the runner's
// goroutine, since the vendor's tool can be slow or hang. A nil cardWatch does nothing.
type cardWatch struct {
	holds  []place.Hold
	mark   proctree.Mark
	wake   func()
	cancel context.CancelFunc
	done   chan struct{}

	mu  sync.Mutex
	use cardUse
}

// cardUse adds up the readings of one action.
type cardUse struct {
	since                time.Time
	own, whole           unit.Bytes
	read, attributed     bool
	utilization, samples int
	excess               string
	// latest is the last reading alone.
	latest *cardUse
}

// watchCards returns nil if the allocation has no real card.
func watchCards(spec spool.Spec, wake func()) *cardWatch {
	holds := spec.Placement.Cards
	if len(holds) == 0 || holds[0].Pretend {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	w := &cardWatch{holds: holds, mark: spec.Mark, wake: wake, cancel: cancel, done: make(chan struct{})}
	go w.run(ctx, spec.Readings)
	return w
}

func (w *cardWatch) run(ctx context.Context, cache string) {
	defer close(w.done)
	var last time.Time
	ticker := time.NewTicker(readOften)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		w.mu.Lock()
		since := w.use.since
		w.mu.Unlock()
		gap := readOften
		if w.holds[0].Share == 0 && time.Since(since) > youngTask {
			gap = readSeldom
		}
		if since.IsZero() || gap == readSeldom && time.Since(last) < gap {
			continue
		}
		if reading := (device.Prober{}).Shared(ctx, cache, time.Now().Add(-gap)); reading.At.After(last) {
			last = reading.At
			w.add(reading)
			// A slow tool gets a rest, rather than a core to itself.
			ticker.Reset(max(readOften, min(readSeldom, time.Since(last))))
		}
	}
}

func (w *cardWatch) add(reading device.Reading) {
	var alone cardUse
	current := func() bool { return !w.use.since.IsZero() && !reading.At.Before(w.use.since) }
	for _, hold := range w.holds {
		at := slices.IndexFunc(reading.Cards, func(c gpu.Status) bool { return c.UUID == hold.UUID })
		if at < 0 {
			continue
		}
		own := w.ownMemory(reading.Cards[at])
		alone.add(hold, reading.Cards[at], own)
		w.mu.Lock()
		found := current() && w.use.add(hold, reading.Cards[at], own)
		w.mu.Unlock()
		if found {
			w.wake()
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if alone.read && current() {
		w.use.latest = &alone
	}
}

// latest is the action's last reading: the most memory on any one card, and
// the mean utilization. ok is false until there has been one.
func (w *cardWatch) latest() (memory unit.Bytes, utilization *int, ok bool) {
	if w == nil {
		return 0, nil, false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.use.latest == nil {
		return 0, nil, false
	}
	usage := w.use.latest.usage()
	return usage.PeakMemory, usage.Utilization, true
}

// ownMemory is what the allocation's processes hold on a card, or nil if the driver shows none of them.
func (w *cardWatch) ownMemory(card gpu.Status) *unit.Bytes {
	var total *unit.Bytes
	for _, p := range card.Processes {
		if mark, uid, ok := proctree.Claim(p.PID); ok && mark == w.mark && uid == os.Getuid() && p.Memory != nil {
			if total == nil {
				total = new(unit.Bytes)
			}
			*total += *p.Memory
		}
	}
	return total
}

// add takes in one reading of one card, and reports whether it is the first to show the share outgrown.
func (u *cardUse) add(hold place.Hold, card gpu.Status, own *unit.Bytes) bool {
	u.read = true
	if card.Used != nil {
		u.whole = max(u.whole, *card.Used)
	}
	if card.Utilization != nil {
		u.utilization, u.samples = u.utilization+*card.Utilization, u.samples+1
	}
	if own == nil {
		return false
	}
	u.own, u.attributed = max(u.own, *own), true
	if hold.Share == 0 || *own <= hold.Share || u.excess != "" {
		return false
	}
	u.excess = fmt.Sprintf("it used %s of GPU %d, more than its share of %s", *own, hold.Index, hold.Share)
	return true
}

func (w *cardWatch) begin(now time.Time) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.use = cardUse{since: now}
}

// excess describes how the action outgrew its share, or is empty.
func (w *cardWatch) excess() string {
	if w == nil {
		return ""
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.use.excess
}

func (w *cardWatch) end() *lease.GPUUsage {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	use := w.use
	if w.use = (cardUse{}); !use.read {
		return nil
	}
	usage := use.usage()
	usage.Shared = w.holds[0].Share > 0
	return usage
}

func (u *cardUse) usage() *lease.GPUUsage {
	usage := &lease.GPUUsage{PeakMemory: u.own}
	if !u.attributed {
		usage.PeakMemory, usage.MemoryIsWholeCard = u.whole, true
	}
	if u.samples > 0 {
		usage.Utilization = new(u.utilization / u.samples)
	}
	return usage
}

func (w *cardWatch) stop() {
	if w != nil {
		w.cancel()
		<-w.done
	}
}
