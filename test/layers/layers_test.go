// Package layers checks the direction of imports that docs/architecture.md describes.
package layers

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const (
	root     = "../../internal"
	internal = "github.com/croft/croft/internal/"
)

// layers may import only themselves and those after them.
var layers = []string{
	"cli", "server", "web", "api", "control", "backup", "depot", "deputy", "backend", "rental", "provider", "stack", "runner", "workspace", "attach", "amazon", "notify", "secret", "token", "store", "sizing", "prices", "hub", "device", "home", "account", "format", "core", "sleep", "durable", "seeded", "published",
}

// impure is what core, which does no I/O, may not import, nor anything under it.
var impure = []string{"os", "net", "syscall", "database", "io/fs", "log", "crypto/rand", "golang.org/x/sys"}

func TestImportsPointDown(t *testing.T) {
	files := 0
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		files++
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			if problem := judge(layerOf(strings.TrimPrefix(path, root+"/")), imported); problem != "" {
				t.Errorf("%s imports %s: %s", path, imported, problem)
			}
		}
		return nil
	})
	if err != nil || files == 0 {
		t.Fatalf("read %d files: %v", files, err)
	}
}

func layerOf(path string) string {
	layer, _, _ := strings.Cut(path, "/")
	return layer
}

func judge(layer, imported string) string {
	rest, ours := strings.CutPrefix(imported, internal)
	switch {
	case !slices.Contains(layers, layer):
		return layer + " is not a known layer"
	case ours && slices.Index(layers, layerOf(rest)) < slices.Index(layers, layer):
		return "that is a higher layer"
	case layer == "core" && slices.ContainsFunc(impure, func(name string) bool { return strings.HasPrefix(imported+"/", name+"/") }):
		return "core does no I/O"
	}
	return ""
}
