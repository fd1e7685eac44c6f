package backup

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/croft/croft/internal/core/refuse"
)

// streamOf has a label and then entries: "a/" is a folder, "a -> b" a link, "a => b" a hard link, and any other a file that holds its name.
func streamOf(failure error, entries ...string) []byte {
	var data bytes.Buffer
	w := &writer{Writer: tar.NewWriter(&data)}
	_ = addJSON(w, labelFile, Label{Home: "/home"}, 0, 0)
	for _, entry := range entries {
		h := &tar.Header{Name: entry, Mode: 0o4750, Size: int64(len(entry))}
		if name, target, ok := strings.Cut(entry, " -> "); ok {
			h = &tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
		} else if name, target, ok := strings.Cut(entry, " => "); ok {
			h = &tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target}
		} else if strings.HasSuffix(entry, "/") {
			h = &tar.Header{Typeflag: tar.TypeDir, Name: entry, Mode: 0o500}
		}
		_, _ = w.add(h, strings.NewReader(entry))
	}
	_ = w.end(failure)
	return data.Bytes()
}

func save(path string, stream []byte) (Saved, error) {
	return Save(path, func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(stream)), nil })
}

func TestEachFormHoldsTheSame(t *testing.T) {
	stream := streamOf(nil, "a/", "a/caf\xe9", "a/l -> ../b", "b")
	for _, name := range []string{"x", "x.tar", "x.TAR.GZ", "x.tar.zst"} {
		dir := t.TempDir()
		saved, err := save(filepath.Join(dir, name), stream)
		if err != nil || saved.Files != 4 || saved.Home != "/home" {
			t.Fatalf("%s: %+v, %v", name, saved, err)
		}
		if info, err := os.Stat(saved.Path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is not private: %v", name, err)
		}
		if _, err := save(saved.Path, stream); !refuse.Is(err) {
			t.Errorf("%s again: %v", name, err)
		}
		if name == "x.tar.zst" { // which not every tar reads
			packed, _ := os.ReadFile(saved.Path)
			plain, err := zstd.DecodeTo(nil, packed)
			if err = errors.Join(err, os.WriteFile(filepath.Join(dir, "x.tar"), plain, 0o600)); err != nil {
				t.Fatal(err)
			}
			name = "x.tar"
		}
		look := exec.Command("sh", "-c", `[ -d x ] || tar -xpf "$0" 2>/dev/null; cat x/a/*; ls -l x/b | cut -c-10; chmod u+w x/a`, name)
		look.Dir = dir
		if out, err := look.CombinedOutput(); err != nil || string(out) != "a/caf\xe9b-rwxr-x---\n" {
			t.Errorf("%s holds %q, %v", name, out, err)
		}
	}
}

func TestAStreamThatIsWrongLeavesNothing(t *testing.T) {
	whole := streamOf(nil, "a/", "a/b")
	for want, streams := range map[string][][]byte{
		"is not in one of its folders": {
			streamOf(nil, "../x"), streamOf(nil, "/x"), streamOf(nil, "../"), streamOf(nil, "a/", "a/../x"), streamOf(nil, "a/b"),
			streamOf(nil, "l -> .", "l/x"), streamOf(nil, "l -> x", "l"), streamOf(nil, "l -> .", "l/"),
		},
		"no file, link or folder": {streamOf(nil, "h => "+labelFile)},
		"disk on fire":            {streamOf(errors.New("disk on fire"), "a")},
		"cut off":                 {nil, whole[:len(whole)/2/512*512], []byte("<html>")},
	} {
		for i, stream := range streams {
			for _, name := range []string{"x", "x.tar"} {
				dir := t.TempDir()
				_, err := save(filepath.Join(dir, name), stream)
				if left, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), want) || len(left) > 0 {
					t.Errorf("%s %d as %s: got %v, leaving %v", want, i, name, err, left)
				}
			}
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add(streamOf(nil, "a/", "a/b", "a/l -> ..", "c"))
	f.Fuzz(func(t *testing.T, data []byte) {
		kinds := map[string]byte{".": tar.TypeDir}
		_ = newReader(bytes.NewReader(data)).each(func(h *tar.Header) error {
			if !filepath.IsLocal(h.Name) || kinds[h.Name] != 0 || kinds[path.Dir(h.Name)] != tar.TypeDir {
				t.Fatalf("it gave %q", h.Name)
			}
			kinds[h.Name] = h.Typeflag
			return nil
		})
	})
}
