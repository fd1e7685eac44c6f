package conda

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/croft/croft/internal/runner/conda/condatest"
	"github.com/croft/croft/internal/seeded"
)

func TestMain(m *testing.M) { seeded.Main(m) }

// owner has a cache, and a channel to fill it from.
type owner struct {
	*testing.T
	cache, channel string
	environ        []string
}

func newOwner(t *testing.T) *owner {
	t.Parallel()
	return loneOwner(t)
}

// loneOwner runs with no test beside it. Another's child holds every lock from its fork until its exec, so a released copy can seem taken.
func loneOwner(t *testing.T) *owner {
	dir := t.TempDir()
	return &owner{t, dir, condatest.Channel(t), []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "BUILDS=" + dir + "/builds", "HOLD=" + dir + "/hold"}}
}

func (o *owner) must(err error) {
	o.Helper()
	if err != nil {
		o.Fatal(err)
	}
}

func (o *owner) claim(packages ...string) *Copy {
	o.Helper()
	c, err := Claim(o.cache, Request{Packages: packages, Channels: []string{o.channel}}, o.environ, o.cache)
	o.must(err)
	return c
}

func (o *owner) ready(packages ...string) *Copy {
	o.Helper()
	c := o.claim(packages...)
	o.must(Prepare(o.Context(), c.Prefix, o.environ, o.Output()))
	return c
}

func (o *owner) builds() int {
	lines, _ := os.ReadFile(filepath.Join(o.cache, "builds"))
	return bytes.Count(lines, []byte("\n"))
}

func (o *owner) sh(dir, script string) string {
	o.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, o.environ
	out, err := cmd.CombinedOutput()
	if err != nil {
		o.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// contents describes all under a folder.
func (o *owner) contents(dir string) map[string]string {
	all := map[string]string{}
	o.must(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		o.must(err)
		info, err := os.Lstat(path)
		o.must(err)
		target, _ := os.Readlink(path)
		data, _ := os.ReadFile(path)
		all[path] = fmt.Sprintf("%s %s %q", info.Mode(), target, data)
		return nil
	}))
	return all
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestCopiesReferOnlyToThemselves(t *testing.T) {
	o := newOwner(t)
	first := o.ready("hello")
	o.must(os.RemoveAll(o.channel))
	o.must(os.RemoveAll(filepath.Join(o.cache, "conda", packagesDir)))
	second := o.ready("hello")
	o.sh(first.Prefix, "echo changed >share/hello/greeting; echo exit 1 >bin/hello")
	if got := o.sh(second.Prefix, "bin/hello; bin/hi"); got != "hello 2.0\nhello 2.0\n" || o.builds() != 1 {
		t.Errorf("after %d builds, the second copy says %q", o.builds(), got)
	}
	compiled, err := os.ReadFile(second.Prefix + "/lib/hello.bin")
	if err != nil || !bytes.HasPrefix(compiled, []byte("\x00\x01"+second.Prefix+"/lib\x00")) || !bytes.HasSuffix(compiled, []byte("\x00end")) {
		t.Errorf("the compiled file has %q, %v", compiled, err)
	}
}

func TestEveryChangeIsUndone(t *testing.T) {
	o := loneOwner(t)
	c := o.ready("hello")
	fresh := o.contents(c.Prefix)
	outside := t.TempDir()
	o.sh(outside, "echo mine >greeting")
	theirs := o.contents(outside)
	for _, change := range []string{
		"echo more >>bin/hello; mkdir -p lib/new/deep; touch lib/new/deep/file bin/added \"$(printf 'a\\377')\"",
		"cp -p share/hello/greeting ../was; printf J | dd of=share/hello/greeting conv=notrunc; touch -r ../was share/hello/greeting",
		"chmod 600 bin/hello; mkdir lib/shut; touch lib/shut/file; chmod 0 lib/shut share",
		"rm -r share/hello; ln -s " + outside + " share/hello",
		"ln -f " + outside + "/greeting share/hello/greeting",
		"rm bin/hello bin/hi; mkdir bin/hello; ln -s /bin/true bin/hi; mkfifo bin/pipe",
		`rm -r "$PWD"`,
		`rm -r "$PWD"; ln -s ` + outside + ` "$PWD"`,
		`echo x >bin/hello; echo '{' >"$PWD.state"`,
	} {
		o.sh(c.Prefix, change)
		c.Release()
		c = o.ready("hello")
		if diff := cmp.Diff(fresh, o.contents(c.Prefix)) + cmp.Diff(theirs, o.contents(outside)); diff != "" {
			t.Fatalf("after %s:\n%s", change, diff)
		}
	}
	if o.builds() != 1 {
		t.Errorf("there were %d builds", o.builds())
	}
}

func TestAnUntouchedFileIsNotCopiedAgain(t *testing.T) {
	o := newOwner(t)
	c := o.ready("hello")
	// With the master's file gone, copying it would set off a second build.
	o.sh(c.Prefix, "rm ../master-*/bin/hello; echo changed >share/hello/greeting")
	c.Release()
	if got := o.sh(o.ready("hello").Prefix, "bin/hello"); got != "hello 2.0\n" || o.builds() != 1 {
		t.Errorf("after %d builds, it says %q", o.builds(), got)
	}
}

func TestADamagedMasterIsBuiltAgain(t *testing.T) {
	o := newOwner(t)
	list := filepath.Dir(o.ready("hello").Prefix)
	for i, damage := range []string{"cd master-*; echo bad >share/hello/greeting", "rm -r master-*", ": >manifest"} {
		o.sh(list, damage)
		if got := o.sh(o.ready("hello").Prefix, "bin/hello; ls -d ../master-* | wc -l"); strings.Join(strings.Fields(got), " ") != "hello 2.0 1" || o.builds() != i+2 {
			t.Errorf("after %s and %d builds, it says %q", damage, o.builds(), got)
		}
	}
}

func TestACancelledBuildLeavesNothingInUse(t *testing.T) {
	o := newOwner(t)
	o.sh(o.cache, "touch hold")
	c := o.claim("hello")
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for o.builds() == 0 && ctx.Err() == nil {
			time.Sleep(lockPoll)
		}
		cancel()
	}()
	err := Prepare(ctx, c.Prefix, o.environ, io.Discard)
	o.sh(o.cache, "rm hold; touch conda/packages/1/half")
	if left, _ := filepath.Glob(filepath.Dir(c.Prefix) + "/build-*/conda-meta"); !errors.Is(err, context.Canceled) || len(left) > 0 {
		t.Fatalf("it ended with %v, and left %q", err, left)
	}
	o.ready("hello")
	if exists(o.cache + "/conda/packages/1/half") {
		t.Error("the killed tool's package cache was used again")
	}
}

func TestOldThingsGoUnlessTheyAreInUse(t *testing.T) {
	o := newOwner(t)
	held, spare, idle := o.ready("hello"), o.ready("hello"), o.ready("extra")
	spare.Release()
	idle.Release()
	root := filepath.Join(o.cache, "conda")
	paths := []string{held.Prefix, spare.Prefix, idle.Prefix, filepath.Dir(idle.Prefix), filepath.Join(root, packagesDir, "1")}
	after := func(age time.Duration, want ...bool) {
		t.Helper()
		o.must(sweep(root, time.Now().Add(age)))
		for i, path := range paths {
			if exists(path) != want[i] {
				t.Errorf("after %s, %s exists: %v", age, path, !want[i])
			}
		}
	}
	after(time.Hour, true, true, true, true, true)
	after(2*keepSpare, true, false, true, true, true)
	after(2*keepList, true, false, false, false, false)
	held.Release()
	after(2*keepList, false, false, false, false, false)
	if left := namesIn(root); !slices.Equal(left, []string{packagesDir}) {
		t.Errorf("%q are left", left)
	}
	o.sh(o.ready("hello").Prefix, "bin/hello")
}

func TestWhatDecidesABuildDecidesItsKey(t *testing.T) {
	base := Request{Packages: []string{"a", "b"}, Channels: []string{"c", "d"}}
	keys := []string{
		base.key("/r", nil), base.key("/moved", nil),
		base.key("/r", variables{"CONDA_OVERRIDE_CUDA": "12"}), base.key("/r", variables{"CONDA_SUBDIR": "osx-64"}),
		Request{Packages: base.Packages, Channels: []string{"d", "c"}}.key("/r", nil),
		Request{Packages: []string{"a b"}, Channels: base.Channels}.key("/r", nil),
		Request{Packages: base.Packages, Channels: base.Channels, Image: "debian"}.key("/r", nil),
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(keys))); len(distinct) != len(keys) || base.key("/r", variables{"CONDA_PREFIX": "/x"}) != keys[0] {
		t.Errorf("the keys are %q", keys)
	}
}

func TestMarksAreFoundAcrossReads(t *testing.T) {
	path, mark := filepath.Join(t.TempDir(), "file"), "build-1"
	rapid.Check(t, func(t *rapid.T) {
		var text string
		var want []int64
		for _, piece := range rapid.SliceOf(rapid.SampledFrom([]string{mark, "build-", "b", "\x00"})).Draw(t, "pieces") {
			if piece == mark {
				want = append(want, int64(len(text)))
			}
			text += piece
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := findMarks(path, []byte(mark), make([]byte, rapid.IntRange(len(mark)+1, 40).Draw(t, "buffer")))
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}

func TestActivationReplacesWhatWasActive(t *testing.T) {
	o := newOwner(t)
	old, next := o.ready("hello").Prefix, o.ready("extra").Prefix
	o.environ = []string{
		"PATH=/venv/bin:" + old + "/bin:/under/bin:/under/condabin:/underneath:/usr/bin:/bin", "VIRTUAL_ENV=/venv", "PYTHONHOME=/venv", "KEPT=1",
		"CONDA_PREFIX=" + old, "CONDA_SHLVL=2", "CONDA_STACKED_2=true", "CONDA_PREFIX_1=/under", "HELLO_HOME=x", "HELLO_WORDS=it's $HOME",
	}
	script, err := Activation(next, o.environ)
	o.must(err)
	got := readVariables(strings.Split(o.sh("/", script+"unset PWD SHLVL _; env"), "\n"))
	delete(got, "_")
	if diff := cmp.Diff(variables{
		"PATH": next + "/bin:/under/condabin:/underneath:/usr/bin:/bin", "KEPT": "1",
		"CONDA_PREFIX": next, "CONDA_DEFAULT_ENV": next, "CONDA_SHLVL": "1", "CONDA_PROMPT_MODIFIER": "(" + next + ") ",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheQuickestToolThatWillDoIsChosen(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{"a/conda", "b/mamba", "c/micromamba"} {
		if err := errors.Join(os.Mkdir(filepath.Dir(dir+"/"+path), 0o755), os.WriteFile(dir+"/"+path, nil, 0o755)); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ environ, channel, want string }{
		{"PATH=@/a:@/b:@/c", "", "@/c/micromamba"},
		{"PATH=@/a:@/b MAMBA_EXE=@/gone", "", "@/b/mamba"},
		{"MAMBA_EXE=@/c/micromamba CONDA_EXE=@/a/conda", "", "@/c/micromamba"},
		{"CONDA_EXE=@/a/conda", "", "@/a/conda"},
		{"PATH=@/c:@/a", "s3://bucket/x", "@/a/conda"},
		{"PATH=@/c", "s3://bucket/x", "only conda reads"},
		{"PATH=@", "", "install micromamba"},
	} {
		found, err := findTool(readVariables(strings.Fields(strings.ReplaceAll(c.environ, "@", dir))), []string{c.channel})
		if got := fmt.Sprint(found.path, err); !strings.Contains(got, strings.ReplaceAll(c.want, "@", dir)) {
			t.Errorf("%+v gave %s", c, got)
		}
	}
}

func TestFailuresAreExplained(t *testing.T) {
	p := preparer{Request: Request{Channels: []string{"c"}}}
	for said, want := range map[string]string{
		"": "conda exited with status 1",
		"warning  libmamba Download error (37)\n    Could not open file\nerror    libmamba Could not solve\n    └─ x does not exist\ncritical libmamba Could not solve\n": "the packages cannot be installed from c, so check their names and versions; conda says: Could not solve x does not exist",
		"\nCondaHTTPError: HTTP 000 for url <https://me:secret@host/t/token/c>\nElapsed: -\n\nAn HTTP error occurred\n":                                                   "a channel could not be read, so check its name and the network; conda says: CondaHTTPError: HTTP 000 for url <https://host/c>",
		"    ├─ a\n    │  └─ " + strings.Repeat("x", 1000) + "\n    └─ b\n":                                                                                               "conda says: a b",
		strings.Repeat("x", 1000): "conda says: " + strings.Repeat("x", longestCause) + "...",
	} {
		if got := p.explain("conda", 1, said); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
