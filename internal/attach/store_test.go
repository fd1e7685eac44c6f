package attach

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/attach/attachtest"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/sleep"
)

// suite is what every kind of store must do.
func suite(t *testing.T, fresh func(*testing.T) fixture) {
	t.Helper()
	for name, test := range map[string]func(fixture){
		"RoundTrip": roundTrip, "StoresOnce": storesOnce, "KnownHashes": knownHashes, "Damage": damage, "DamagedLists": damagedLists,
		"Names": namedTrees, "Collect": collect, "CollectWaits": collectWaits, "CollectRaces": collectRaces, "ResumesGet": resumesGet,
		"Changing": changing, "Cancelled": cancelled, "Push": push, "Pull": pull, "PeerDamage": peerDamage,
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(fresh(t)) })
	}
}

func TestFolder(t *testing.T) { suite(t, inFolder) }

func TestS3(t *testing.T) {
	minio := attachtest.Start(t)
	suite(t, func(t *testing.T) fixture { return onS3(t, minio) })
}

func assorted() files {
	return files{
		"empty": "", "bin/run.sh": "echo", "a b/&<é>\n": "odd", "caf\xe9": "latin", strings.Repeat("n", 255): "long",
		"just under": noise(1, smallFile-1), "one part": noise(2, smallFile), "two parts": noise(3, leastPart+1),
	}
}

func roundTrip(f fixture) {
	content := assorted()
	tree := Tree{Links: []Link{{"bin/link", "../empty"}}, Dirs: []string{"nothing/here"}}
	tree.Root, tree.Files = f.write(content)
	then := time.UnixMicro(1700000000123456)
	f.ok(os.Chmod(tree.Root+"/bin/run.sh", 0o750))
	f.ok(os.Chtimes(tree.Root+"/bin/run.sh", then, then))
	w := must(f.Begin(f.Context()))
	f.ok(w.Put(f.Context(), tree.Root, tree.Files, nil))
	f.ok(w.PutTree(f.Context(), "job/inputs/0", tree))
	f.ok(w.Close())

	if diff := cmp.Diff(tree, must(f.Tree(f.Context(), "job/inputs/0"))); diff != "" {
		f.Fatal(diff)
	}
	manifest := tree.Manifest()
	if stored := must(readAll(f.Context(), f.backend, "Manifests/croft/"+Sum(manifest).String()+"_input")); !slices.Equal(stored, manifest) {
		f.Errorf("the stored manifest is %s", stored)
	}
	dir := f.TempDir()
	var last Progress
	f.ok(f.Get(f.Context(), dir, tree, func(p Progress) { last = p }))
	f.holds(dir, content)
	if n := len(content); last != (Progress{n, n, tree.Size(), tree.Size(), n, tree.Size()}) {
		f.Errorf("progress ended at %+v", last)
	}
	if info := must(os.Stat(dir + "/bin/run.sh")); info.Mode() != 0o750 || !info.ModTime().Equal(then) {
		f.Errorf("run.sh has mode %v and time %v", info.Mode(), info.ModTime())
	}
	if must(os.Readlink(dir+"/bin/link")) != "../empty" || !must(os.Stat(dir+"/nothing/here")).IsDir() {
		f.Error("the link or the empty folder is wrong")
	}
	for _, root := range []string{dir, tree.Root} { // neither shares anything with the store
		f.ok(os.WriteFile(root+"/one part", []byte("edited"), 0))
		f.ok(os.WriteFile(root+"/bin/run.sh", []byte("edited"), 0))
	}
	f.delivers("job/inputs/0", content)
}

func storesOnce(f fixture) {
	content := many(210) // enough for S3 to list
	content["big"], content["twin"], content["small twin"] = noise(1, smallFile), noise(1, smallFile), content["d0/f0"]
	if _, first := f.submit("a", content); first.MovedFiles != 211 || first.Files != 213 {
		f.Errorf("at first: %+v", first)
	}
	content["new"] = "12345"
	if _, again := f.submit("b", content); again.MovedFiles != 1 || again.MovedBytes != 5 || again.Bytes != again.TotalBytes {
		f.Errorf("again: %+v", again)
	}
	if stored := f.names(dataPrefix); len(stored) != 212 || !slices.Contains(stored, "Data/"+Sum([]byte("12345")).String()+".xxh128") {
		f.Errorf("stored %d objects, such as %s", len(stored), stored[0])
	}
}

func knownHashes(f fixture) {
	tree, _ := f.submit("a", files{"kept": "1", "lost": "2"})
	f.ok(os.Remove(tree.Root + "/kept"))
	f.ok(f.backend.remove(f.Context(), nameOf("2")))
	w := must(f.Begin(f.Context()))
	defer closeQuietly(w)
	f.ok(w.Put(f.Context(), tree.Root, tree.Files, nil))
	f.delivers("a", files{"kept": "1", "lost": "2"})
}

func damage(f fixture) {
	content := files{"fine": "fine", "flipped": "abc", "gone": "gone", "short": "short", "large": noise(1, 2*smallFile), "cut": noise(2, 2*smallFile)}
	tree, _ := f.submit("a", content)
	f.overwrite(nameOf("abc"), "abd")
	f.overwrite(nameOf("short"), "")
	f.overwrite(nameOf(content["large"]), noise(3, 2*smallFile))
	f.overwrite(nameOf(content["cut"]), content["cut"][:100])
	f.ok(f.backend.remove(f.Context(), nameOf("gone")))

	dir := f.TempDir()
	err := f.Get(f.Context(), dir, tree, nil)
	if !errors.Is(err, ErrDamaged) {
		f.Errorf("got %v", err)
	}
	f.failsWith(err, "flipped", "gone", "short", "large", "cut", "submit the job again")
	f.holds(dir, files{"fine": "fine"})
	f.submit("b", content)
	f.delivers("a", content)
	if _, again := f.submit("c", content); again.MovedFiles != 0 {
		f.Errorf("once mended: %+v", again)
	}
}

func damagedLists(f fixture) {
	tree, _ := f.submit("a", files{"name": "1"})
	f.overwrite(f.names(manifestPrefix)[0], strings.Replace(string(tree.Manifest()), "name", "../x", 1))
	if _, err := f.Tree(f.Context(), "a"); !errors.Is(err, ErrDamaged) {
		f.Errorf("with a changed manifest: %v", err)
	}
	w := must(f.Begin(f.Context()))
	defer closeQuietly(w)
	f.ok(w.PutTree(f.Context(), "b", tree))
	f.delivers("a", files{"name": "1"})
	f.overwrite(treeName("a"), strings.Replace(string(must(readAll(f.Context(), f.backend, treeName("a")))), `"644"`, `"777"`, 1))
	if _, err := f.Tree(f.Context(), "a"); !errors.Is(err, ErrDamaged) {
		f.Errorf("with a changed mode: %v", err)
	}
}

func namedTrees(f fixture) {
	keys := func(prefix string) string {
		var keys []string
		for _, tree := range must(f.List(f.Context(), prefix)) {
			keys = append(keys, tree.Key)
		}
		return strings.Join(keys, " ")
	}
	for _, key := range []string{"j/outputs/0/1", "j/inputs/0", "j2/inputs/0", "j"} {
		f.submit(key, nil)
	}
	if got := keys("j"); got != "j/inputs/0 j/outputs/0/1" {
		f.Errorf("under j: %s", got)
	}
	if trees := must(f.Trees(f.Context(), []string{"j", "j2/inputs/0"})); trees[0].Root == trees[1].Root {
		f.Errorf("read %+v", trees)
	}
	f.ok(f.Delete(f.Context(), "j"))
	f.ok(f.Delete(f.Context(), "j"))
	if got := keys(""); got != "j2/inputs/0" {
		f.Errorf("left: %s", got)
	}
	if _, err := f.Tree(f.Context(), "j"); !errors.Is(err, fs.ErrNotExist) {
		f.Errorf("a deleted tree gives %v", err)
	}
	for _, key := range []string{"", "../Data", "/j"} {
		if err := f.Delete(f.Context(), key); !refuse.Is(err) {
			f.Errorf("deleting %q gives %v", key, err)
		}
	}
}

func collect(f fixture) {
	if freed := must(f.Collect(f.Context(), 0)); freed != (Freed{}) {
		f.Errorf("an unused store freed %+v", freed)
	}
	f.submit("a/0", files{"x": "shared", "y": "only a"})
	f.submit("b/0", files{"z": "shared"})
	f.ok(f.Delete(f.Context(), "a"))
	if freed := must(f.Collect(f.Context(), 0)); freed != (Freed{1, 6}) {
		f.Errorf("freed %+v", freed)
	}
	f.delivers("b/0", files{"z": "shared"})
	f.ok(f.Delete(f.Context(), "b"))
	must(f.Collect(f.Context(), 0))
	if left := slices.Concat(f.names(dataPrefix), f.names(manifestPrefix), f.names(treePrefix), f.names(marksPrefix)); len(left) > 0 {
		f.Errorf("left %q", left)
	}
}

func collectWaits(f fixture) {
	tree, _ := f.submit("old", files{"x": "found present"})
	w := must(f.Begin(f.Context()))
	f.ok(w.Put(f.Context(), tree.Root, tree.Files, nil))
	f.ok(f.Delete(f.Context(), "old"))
	if _, err := f.Collect(f.Context(), 10*time.Millisecond); !errors.Is(err, ErrBusy) {
		f.Errorf("beside a writer: %v", err)
	}
	collected := make(chan error)
	go func() { _, err := f.Collect(f.Context(), time.Minute); collected <- err }()
	f.ok(w.PutTree(f.Context(), "new", tree))
	f.ok(w.Close())
	f.ok(<-collected)
	f.delivers("new", files{"x": "found present"})
}

func collectRaces(f fixture) {
	ctx, stop := context.WithCancel(f.Context())
	var collector sync.WaitGroup
	collector.Go(func() {
		for sleep.For(ctx, 20*time.Millisecond) == nil {
			if _, err := f.Collect(f.Context(), time.Minute); err != nil {
				f.Error(err)
			}
		}
	})
	defer collector.Wait()
	defer stop()
	for i := range 10 {
		key := strconv.Itoa(i)
		f.submit(key, many(5))
		f.delivers(key, many(5))
		f.ok(f.Delete(f.Context(), key))
	}
}

func resumesGet(f fixture) {
	content := files{"done": "done", "large": noise(1, 3*smallFile)}
	tree, _ := f.submit("a", content)
	for _, c := range []struct {
		kept  string
		moved int64
	}{
		{content["large"][:smallFile], 2 * smallFile},
		{content["large"], 0},
		{"not what it should be", 6*smallFile - 21},
	} {
		dir, _ := f.write(files{"done": "done", partialName(tree.Files[1]): c.kept})
		var last Progress
		f.ok(f.Get(f.Context(), dir, tree, func(p Progress) { last = p }))
		f.holds(dir, content)
		if last.MovedFiles != 1 || last.MovedBytes != c.moved {
			f.Errorf("with %d bytes kept: %+v", len(c.kept), last)
		}
	}
}

// changing gives the store content that differs from what was hashed a moment before.
func changing(f fixture) {
	w := must(f.Begin(f.Context()))
	defer closeQuietly(w)
	for _, size := range []int{smallFile, leastPart + 1} {
		before := noise(1, size)
		for _, after := range []string{noise(2, size), before[:size-1]} {
			from := source{file: strings.NewReader(after), size: int64(size), hash: Sum([]byte(before)), tally: &tally{meter: &meter{}}}
			if err := w.session.putLarge(f.Context(), nameOf(before), from); !errors.Is(err, ErrChanged) {
				f.Errorf("got %v", err)
			}
		}
	}
	if stored := f.names(dataPrefix); len(stored) > 0 {
		f.Errorf("stored %q", stored)
	}
}

func cancelled(f fixture) {
	tree, _ := f.submit("a", many(5))
	w := must(f.Begin(f.Context()))
	defer closeQuietly(w)
	ctx, cancel := context.WithCancel(f.Context())
	cancel()
	for _, err := range []error{w.Put(ctx, tree.Root, tree.Files, nil), f.Get(ctx, f.TempDir(), tree, nil)} {
		if !errors.Is(err, context.Canceled) {
			f.Errorf("got %v", err)
		}
	}
}

// meddler is a session during whose writes the test acts.
type meddler struct {
	session
	act func()
}

func (m meddler) putLarge(ctx context.Context, name string, from source) error {
	m.act()
	return m.session.putLarge(ctx, name, from)
}

func TestFileThatChangesIsReadAgainAndThenGivenUp(t *testing.T) {
	for changes, want := range map[byte]error{2: nil, 3: ErrChanged} {
		f := inFolder(t)
		dir, entries := f.write(files{"log": noise(9, smallFile)})
		w := must(f.Begin(t.Context()))
		w.session = meddler{w.session, func() {
			if changes > 0 {
				changes--
				f.ok(os.WriteFile(dir+"/log", []byte(noise(changes, smallFile)), 0))
			}
		}}
		err := w.Put(t.Context(), dir, entries, nil)
		if !errors.Is(err, want) || err == nil && entries[0].Hash != must(SumFile(t.Context(), dir+"/log")) {
			t.Errorf("got %v and %+v, want %v", err, entries, want)
		}
		f.ok(w.Close())
	}
}

func TestPutNamesWhatItCannotStore(t *testing.T) {
	f, dir := inFolder(t), t.TempDir()
	f.ok(unix.Mkfifo(dir+"/pipe", 0o600))
	w := must(f.Begin(t.Context()))
	defer closeQuietly(w)
	f.failsWith(w.Put(t.Context(), dir, []Entry{{Path: "pipe"}}, nil), "pipe: it is not a regular file")
	f.failsWith(w.Put(t.Context(), dir, []Entry{{Path: "\x1b[2J"}}, nil), `"\x1b[2J"`, "no such file")
	f.failsWith(w.PutTree(t.Context(), "a", Tree{Files: []Entry{{Path: "x"}}}), "x: it has not been stored")
}

func TestGetStaysInsideItsDestination(t *testing.T) {
	f, outside := inFolder(t), t.TempDir()
	f.ok(os.WriteFile(outside+"/f", []byte("mine"), 0o600))
	get := func(tree Tree, link, target string) (string, error) {
		dir := t.TempDir()
		f.ok(os.Symlink(target, filepath.Join(dir, link)))
		return dir, f.Get(t.Context(), dir, tree, nil)
	}
	nested, _ := f.submit("nested", files{"d/f": "new"})
	_, err := get(nested, "d", outside)
	f.failsWith(err, "d/f")
	flat, _ := f.submit("flat", files{"f": "new"})
	dir, err := get(flat, "f", outside+"/f")
	f.ok(err)
	f.holds(dir, files{"f": "new"})
	_, err = get(Tree{Links: []Link{{"d/l", "../x"}}}, "d", ".")
	f.failsWith(err, "outside its destination")
	_, err = get(Tree{Dirs: []string{"../x"}}, "d", ".")
	f.failsWith(err, "outside its destination")
	f.holds(outside, files{"f": "mine"})
}

func TestFolderAfterACrash(t *testing.T) {
	f, large := inFolder(t), noise(1, 3*smallFile)
	f.overwrite(nameOf("whole"), "wh")
	f.overwrite(stagedName(nameOf(large)), large[:2*smallFile])
	content := files{"small": "whole", "large": large}
	if _, last := f.submit("a", content); last.MovedBytes != smallFile+5 {
		t.Errorf("moved %+v", last)
	}
	f.delivers("a", content)
}

func TestEpochEndsWhenContentLeaves(t *testing.T) {
	f := inFolder(t)
	last := ""
	changed := func(want bool, after string) {
		w := must(f.Begin(t.Context()))
		defer closeQuietly(w)
		if w.Epoch() == "" || (w.Epoch() != last) != want {
			t.Errorf("after %s the epoch went from %q to %q", after, last, w.Epoch())
		}
		last = w.Epoch()
	}
	changed(true, "the start")
	tree, _ := f.submit("a", files{"x": "1", "y": "2"})
	must(f.Collect(t.Context(), 0))
	changed(false, "freeing nothing")
	f.overwrite(nameOf("1"), "3")
	f.failsWith(f.Get(t.Context(), t.TempDir(), tree, nil), "damaged")
	changed(true, "damage")
	f.ok(f.Delete(t.Context(), "a"))
	must(f.Collect(t.Context(), 0))
	changed(true, "freeing")
}

func TestOpenRefusesOtherAddresses(t *testing.T) {
	for _, address := range []string{"", "relative", "gs://b/p", "s3://", "s3://a@b/p", "s3://b/../p", "s3://b//p"} {
		if _, err := Open(address, nil); !refuse.Is(err) {
			t.Errorf("%q gives %v", address, err)
		}
	}
}
