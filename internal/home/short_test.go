package home

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAFolderThatIsTakenIsPassedOver(t *testing.T) {
	stem := filepath.Join(t.TempDir(), "croft-1")
	want := func(suffix string) {
		t.Helper()
		if got, err := privateFolder(stem); got != stem+suffix || err != nil {
			t.Fatalf("got %q, %v; want %q", got, err, stem+suffix)
		}
	}
	for _, name := range []string{stem, stem + "-1"} {
		if err := os.Symlink(t.TempDir(), name); err != nil {
			t.Fatal(err)
		}
	}
	want("-2")
	// A server is still found there once the first name is free again.
	if err := os.Remove(stem); err != nil {
		t.Fatal(err)
	}
	want("-2")
	if err := os.Remove(stem + "-2"); err != nil {
		t.Fatal(err)
	}
	want("")
}
