package host

import (
	"os"
	"syscall"
	"testing"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backend/backendtest"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/runner"
	"github.com/croft/croft/internal/runner/proctree"
)

// TestMain makes this program a runner when the backend starts it as one.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == runner.Command {
		os.Exit(runner.Main(os.Args[2:]))
	}
	m.Run()
}

func TestLocalBackend(t *testing.T) {
	site := proctree.Detect(proctree.Auto)
	backendtest.Run(t, func(t *testing.T) backendtest.Subject {
		t.Helper()
		var latest *Local
		cfg := Config{Dir: t.TempDir(), Site: site}
		return backendtest.Subject{
			Fleet: farm.Default().Fleets[0],
			Open: func() backend.Backend {
				// A server that is gone rings no bells.
				if latest != nil {
					for _, link := range latest.links {
						if link.child != nil {
							_ = link.child.bell.Close()
						}
					}
				}
				latest = NewLocal(cfg)
				t.Cleanup(latest.Close)
				return latest
			},
			Crash: func(ref backend.Ref) {
				who, _ := latest.spool(ref).Claimant()
				process, err := proctree.ParseIdentity(who)
				if err != nil || process.Signal(syscall.SIGKILL) != nil {
					t.Fatalf("killing runner %q: %v", who, err)
				}
			},
		}
	})
}
