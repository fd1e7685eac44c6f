// Package docs checks the links of the project's Markdown files.
package docs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	fence       = regexp.MustCompile("(?ms)^```.*?^```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinksResolveAndReachEveryPage(t *testing.T) {
	for _, problem := range problems(t, os.DirFS("../..")) {
		t.Error(problem)
	}
}

func TestEachFaultIsFound(t *testing.T) {
	got := problems(t, fstest.MapFS{
		"README.md":     {Data: []byte("[a](docs/a.md#the---by-flag) [b](docs/b.md) [c](docs/a.md#comment) [d](https://example.com) `[e](e)`")},
		"docs/a.md":     {Data: []byte("## The `--by` flag\n```\n# comment\n[f](f)\n```\n[up](../README.md) [folder](../docs)")},
		"docs/alone.md": {Data: []byte("# Top\n[itself](#top)")},
	})
	want := []string{
		"README.md links to docs/a.md#comment: no such heading",
		"README.md links to docs/b.md: no such file",
		"docs/alone.md is linked from no other page",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func problems(t *testing.T, project fs.FS) []string {
	pages := readPages(t, project)
	var found []string
	linked := map[string]bool{}
	for name, text := range pages {
		for _, m := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(text, ""), -1) {
			if strings.Contains(m[1], ":") {
				continue
			}
			file, anchor, _ := strings.Cut(m[1], "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			linked[target] = linked[target] || target != name
			if _, err := fs.Stat(project, target); err != nil {
				found = append(found, fmt.Sprintf("%s links to %s: no such file", name, m[1]))
			} else if anchor != "" && !slices.Contains(anchors(pages[target]), anchor) {
				found = append(found, fmt.Sprintf("%s links to %s: no such heading", name, m[1]))
			}
		}
	}
	for name := range pages {
		if strings.HasPrefix(name, "docs/") && !linked[name] {
			found = append(found, name+" is linked from no other page")
		}
	}
	slices.Sort(found)
	return found
}

// readPages returns each Markdown file without its blocks of code.
func readPages(t *testing.T, project fs.FS) map[string]string {
	pages := map[string]string{}
	err := fs.WalkDir(project, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "dist", "node_modules", "testdata"}, entry.Name()):
			return fs.SkipDir
		case path.Ext(name) != ".md":
			return nil
		}
		data, err := fs.ReadFile(project, name)
		pages[name] = fence.ReplaceAllString(string(data), "")
		return err
	})
	if err != nil || len(pages) == 0 {
		t.Fatalf("read %d pages: %v", len(pages), err)
	}
	return pages
}

// anchors names a page's headings as GitHub does.
func anchors(page string) []string {
	var names []string
	for _, m := range heading.FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return names
}
