package device

import (
	"strings"
	"sync"
	"time"

	"github.com/croft/croft/internal/core/gpu"
)

// retryAfter keeps a listing that fails, usually for want of root, from being asked for at every probe.
const retryAfter = time.Minute

// memo holds answers that cannot change while a driver is loaded, and recent failures.
type memo[T any] struct {
	mu      sync.Mutex
	entries map[string]memoEntry[T]
}

type memoEntry[T any] struct {
	value T
	// expires is zero for an answer that lasts.
	expires time.Time
}

var (
	knownGeometry    memo[*gpu.Geometry]
	knownLinks       memo[gpu.Links]
	refusedInstances memo[error]
)

func (m *memo[T]) get(key string) (value T, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	entry, ok := m.entries[key]
	if !ok || !entry.expires.IsZero() && time.Now().After(entry.expires) {
		return value, false
	}
	return entry.value, true
}

func (m *memo[T]) put(key string, value T, lasts bool) {
	entry := memoEntry[T]{value: value}
	if !lasts {
		entry.expires = time.Now().Add(retryAfter)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.entries == nil {
		m.entries = map[string]memoEntry[T]{}
	}
	m.entries[key] = entry
}

func (m *memo[T]) forget(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, key)
}

func geometryKey(t tool, c gpu.Card) string { return t.path + "\x00" + c.BusID + "\x00" + c.Model }

func linksKey(t tool, cards []gpu.Status) string {
	parts := []string{t.path}
	for _, c := range cards {
		if c.Vendor == gpu.NVIDIA {
			parts = append(parts, c.UUID)
		}
	}
	return strings.Join(parts, "\x00")
}

// learn takes over what another process found, so that a short-lived one need not ask again.
func (p Prober) learn(r Reading) {
	for _, t := range findTools(p.path(), []string{nvidiaSMI}) {
		if _, known := knownLinks.get(linksKey(t, r.Cards)); !known && r.Links != nil {
			knownLinks.put(linksKey(t, r.Cards), r.Links, false)
		}
		for _, c := range r.Cards {
			if _, known := knownGeometry.get(geometryKey(t, c.Card)); !known && c.Geometry != nil {
				knownGeometry.put(geometryKey(t, c.Card), c.Geometry, false)
			}
		}
	}
}
