package proctree

import "time"

// backoff paces a wait for killed processes, which most often go within
// microseconds and sometimes, holding a GPU or much memory, take seconds.
type backoff struct {
	deadline time.Time
	pause    time.Duration
}

func newBackoff(limit time.Duration) backoff { return backoff{deadline: time.Now().Add(limit)} }

func (b *backoff) next() time.Duration {
	b.pause = min(max(2*b.pause, 100*time.Microsecond), 20*time.Millisecond)
	return b.pause
}

// sleep pauses, or returns false if the time is up.
func (b *backoff) sleep() bool {
	if time.Now().After(b.deadline) {
		return false
	}
	time.Sleep(b.next())
	return true
}
