// Package published finds other people's captures, traces and tables, which
// tests and benchmarks read but which are not part of the project.
package published

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"
)

// Root is the folder that holds them. A relative one starts from the project's root.
func Root() string { return cmp.Or(os.Getenv("CROFT_TEST_DATA"), "../shared/data") }

// Dir returns one of Root's folders, and skips the test if it is absent.
func Dir(t testing.TB, name string) string {
	t.Helper()
	dir := filepath.Join(Root(), name)
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(projectRoot(t), dir)
	}
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("the published data is absent: set CROFT_TEST_DATA to the folder that holds %s/ (%v)", name, err)
	}
	return dir
}

func projectRoot(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatalf("found no go.mod above the test's folder (%v)", err)
	return ""
}
