package account

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/croft/croft/internal/core/refuse"
)

func TestALookUpThatFailsIsNoProofThatAnAccountIsGone(t *testing.T) {
	for script, gone := range map[string]bool{"exit 2": true, "kill -9 $$": false, "exit 127": false} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "getent"), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
		t.Setenv("PATH", dir)
		if _, err := Find(t.Context(), "someone"); err == nil || refuse.Is(err) != gone {
			t.Errorf("after %q: %v", script, err)
		}
	}
}
