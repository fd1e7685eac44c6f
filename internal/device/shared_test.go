package device

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/device/devicetest"
)

const sharedCard = "Card 1-0 used 1 ?%"

func sharing(t *testing.T) (smi *devicetest.NVIDIA, prober Prober, cache string) {
	smi = devicetest.NewNVIDIA(t)
	smi.Set(gpu.Status{Card: gpu.Card{Model: "Card", Memory: unit.MiB}, Used: new(unit.MiB)})
	return smi, Prober{Path: smi.Dir, Timeout: patient}, filepath.Join(t.TempDir(), "cards.json")
}

func wantCalls(t *testing.T, smi *devicetest.NVIDIA, want int) {
	t.Helper()
	if got := smi.Calls(); got != want {
		t.Errorf("nvidia-smi ran %d times, want %d", got, want)
	}
}

func TestSharedReusesAReadingThatIsNewEnough(t *testing.T) {
	smi, prober, cache := sharing(t)
	first := prober.Shared(t.Context(), cache, time.Now())
	wantCards(t, first, sharedCard)
	if diff := cmp.Diff(first, prober.Shared(t.Context(), cache, first.At)); diff != "" {
		t.Errorf("the cached reading differs:\n%s", diff)
	}
	wantCalls(t, smi, 1)
	prober.Shared(t.Context(), cache, first.At.Add(time.Nanosecond))
	wantCalls(t, smi, 2)
	if info, err := os.Stat(cache); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the cache is %v, %v", info, err)
	}
}

func TestSharedProbesOnceForAll(t *testing.T) {
	smi, prober, cache := sharing(t)
	smi.Hang(true)
	notBefore := time.Now()
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() { wantCards(t, prober.Shared(t.Context(), cache, notBefore), sharedCard) })
	}
	eventually(t, "one caller probes", func() bool { return smi.Calls() > 0 })
	smi.Hang(false)
	group.Wait()
	wantCalls(t, smi, 1)
}

func TestSharedProbesPastABadCache(t *testing.T) {
	_, prober, cache := sharing(t)
	for _, content := range []string{"", `{"at": "20`, "null", `{"at": "2999-01-01T00:00:00Z"}`} {
		if err := os.WriteFile(cache, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		wantCards(t, prober.Shared(t.Context(), cache, time.Time{}), sharedCard)
	}
	wantCards(t, prober.Shared(t.Context(), filepath.Join(cache, "under-a-file"), time.Time{}), sharedCard)

	folder := filepath.Join(t.TempDir(), "folder")
	if err := os.Mkdir(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	wantCards(t, prober.Shared(t.Context(), folder, time.Time{}), sharedCard)
	if left, _ := filepath.Glob(filepath.Join(folder, "..", ".folder*")); len(left) > 0 {
		t.Errorf("left behind %v", left)
	}
}

func TestSharedKeepsATimeoutButNotACancellation(t *testing.T) {
	smi, prober, cache := sharing(t)
	smi.Hang(true)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	wantFailed(t, prober.Shared(cancelled, cache, time.Time{}), gpu.NVIDIA)
	if _, ok := cached(cache, time.Time{}); ok {
		t.Error("a cancelled probe was saved")
	}
	prober.Timeout = 20 * time.Millisecond
	prober.Shared(t.Context(), cache, time.Time{})
	saved, _ := cached(cache, time.Time{})
	wantFailed(t, saved, gpu.NVIDIA)
}

// holdLock takes the cache's lock as a caller would have at the given time.
func holdLock(t *testing.T, cache string, since time.Time) {
	t.Helper()
	lock, err := os.Create(cache + ".lock")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = lock.Close() })
	if err := errors.Join(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX), os.Chtimes(lock.Name(), since, since)); err != nil {
		t.Fatal(err)
	}
}

func TestSharedWaiterGivesUp(t *testing.T) {
	smi, prober, cache := sharing(t)
	holdLock(t, cache, time.Now().Add(time.Hour))
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	wantFailed(t, prober.Shared(ctx, cache, time.Now()), gpu.NVIDIA)

	prober.Timeout = 30 * time.Millisecond
	wantWarnings(t, prober.Shared(t.Context(), cache, time.Now()), "did not answer within 30ms")
	wantCalls(t, smi, 0)
}

func TestSharedGoesAroundASuspendedHolder(t *testing.T) {
	_, prober, cache := sharing(t)
	holdLock(t, cache, time.Now().Add(-time.Hour))
	wantCards(t, prober.Shared(t.Context(), cache, time.Now()), sharedCard)
}
