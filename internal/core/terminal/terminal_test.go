package terminal

import (
	"fmt"
	"testing"
	"time"
)

func TestWarnings(t *testing.T) {
	for limit, want := range map[time.Duration]string{
		45 * time.Minute: "[5m0s 1m0s 10s]", 3 * time.Minute: "[1m0s 10s]", 20 * time.Second: "[10s]", 10 * time.Second: "[5s]",
	} {
		if got := fmt.Sprint(Warnings(limit)); got != want {
			t.Errorf("%s: %s, not %s", limit, got, want)
		}
	}
}
