package attach

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/croft/croft/internal/core/refuse"
)

// IsPartial reports whether a file's name is that of a copy which Get has not finished.
func IsPartial(name string) bool {
	return strings.HasPrefix(name, partialPrefix) && strings.HasSuffix(name, partialSuffix)
}

const partialPrefix, partialSuffix = ".croft-", ".part"

// partialName is the same for each try at a file, and short however long the file's own is.
func partialName(file Entry) string {
	return partialPrefix + Sum(append(file.Hash[:], path.Base(file.Path)...)).String() + partialSuffix
}

// Reader is what can be read of a Store, or of a Remote.
type Reader interface {
	Address() string
	List(ctx context.Context, prefix string) ([]Named, error)
	Tree(ctx context.Context, key string) (Tree, error)
	Trees(ctx context.Context, keys []string) ([]Tree, error)
	Get(ctx context.Context, dir string, tree Tree, progress func(Progress)) error
}

// Get writes the tree into dir, which it creates, as copies that share nothing with the store. A file
// takes its name only once it matches its hash, and replaces a file or link of that name. One that
// already has the right content is left as it is but for its mode, and a large one that was cut
// short is resumed. Nothing is written through a link that leaves dir. progress may be nil.
//
// A failure is a *FileError. Damaged content (ErrDamaged) does not stop the other files, and the next
// Put of it mends the store.
func (s *Store) Get(ctx context.Context, dir string, tree Tree, progress func(Progress)) error {
	if err := tree.Validate(); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer closeQuietly(root)
	d := delivery{store: s, root: root}
	defer d.meter.watch(tree.Files, progress)()
	runs := splitIntoRuns(tree.Files, s.backend.width())
	err = each(ctx, s.backend.width(), len(runs), func(ctx context.Context, i int) error { return d.getRun(ctx, runs[i]) })
	if err != nil {
		return err
	}
	for _, name := range tree.Dirs {
		if err := root.MkdirAll(name, 0o777); err != nil {
			return &FileError{name, err}
		}
	}
	if err := d.makeLinks(tree.Links); err != nil {
		return err
	}
	return d.damage()
}

// splitIntoRuns groups neighbouring small files of one folder, which is then opened once for them all.
func splitIntoRuns(files []Entry, width int) [][]Entry {
	longest := min(256, 1+len(files)/(4*width))
	var runs [][]Entry
	for len(files) > 0 {
		n, size := 1, files[0].Size
		for n < min(longest, len(files)) && size < smallFile && parent(files[n].Path) == parent(files[0].Path) {
			n, size = n+1, size+files[n].Size
		}
		runs, files = append(runs, files[:n]), files[n:]
	}
	return runs
}

// delivery is one call of Get.
type delivery struct {
	store *Store
	root  *os.Root
	meter meter

	mutex   sync.Mutex
	damaged []string
}

func (d *delivery) getRun(ctx context.Context, files []Entry) error {
	dir, err := openDestination(d.root, cmp.Or(parent(files[0].Path), "."))
	if err != nil {
		return &FileError{files[0].Path, err}
	}
	defer dir.close()
	for _, file := range files {
		tally := tally{meter: &d.meter}
		switch err := d.getFile(ctx, dir, file, &tally); {
		case err == nil:
			tally.finish(file.Size)
		case errors.Is(err, errMismatch):
			_ = d.store.backend.condemn(ctx, dataName(file.Hash)) // a reader may have no right to write
			d.mutex.Lock()
			d.damaged = append(d.damaged, file.Path)
			d.mutex.Unlock()
		default:
			return &FileError{file.Path, err}
		}
	}
	return nil
}

func (d *delivery) damage() error {
	if len(d.damaged) == 0 {
		return nil
	}
	slices.Sort(d.damaged)
	const mostNamed = 5
	var others string
	if rest := d.damaged[1:]; len(rest) > mostNamed {
		others = fmt.Sprintf(" (as for %q and %d more)", rest[:mostNamed], len(rest)-mostNamed)
	} else if len(rest) > 0 {
		others = fmt.Sprintf(" (as for %q)", rest)
	}
	return &FileError{d.damaged[0], fmt.Errorf("%w in %s%s, so it was not delivered; submit the job again to store it afresh",
		ErrDamaged, d.store.address, others)}
}

func (d *delivery) getFile(ctx context.Context, dir destination, file Entry, tally *tally) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	base := path.Base(file.Path)
	if info, err := dir.root.Lstat(base); err == nil && holds(ctx, dir.root, info, file) {
		if info.Mode().Perm() == file.Mode.Perm() {
			return nil
		}
		return dir.root.Chmod(base, file.Mode.Perm())
	}
	open := func(offset int64) (io.ReadCloser, error) {
		body, err := d.store.backend.open(ctx, dataName(file.Hash), offset)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, errMismatch
		}
		return body, err
	}
	var err error
	if file.Size < smallFile {
		err = getSmall(dir, file, open, tally)
	} else {
		partial := partialName(file)
		err = largeCopy{file.Hash, file.Size, open, tally}.into(ctx, dir.root, partial, func(out *os.File) error {
			if err := out.Sync(); err != nil {
				return err
			}
			return dir.place(partial, descriptor(out.Fd()), file)
		})
	}
	if err == nil {
		tally.movedFiles.Add(1)
	}
	return err
}

// holds reports whether what info describes in dir has the content of file.
func holds(ctx context.Context, dir *os.Root, info fs.FileInfo, file Entry) bool {
	if !info.Mode().IsRegular() || info.Size() != file.Size {
		return false
	}
	in, err := dir.Open(info.Name())
	if err != nil {
		return false
	}
	defer closeQuietly(in)
	sum := newHasher()
	_, err = pour(ctx, sum, in, nil)
	return err == nil && sum.hash() == file.Hash
}

func getSmall(dir destination, file Entry, open func(int64) (io.ReadCloser, error), tally *tally) error {
	body, err := open(0)
	if err != nil {
		return err
	}
	defer closeQuietly(body)
	buffer := buffers.Get().(*buffer)
	defer buffers.Put(buffer)
	n := 0
	for err == nil && n < len(buffer) {
		var more int
		more, err = body.Read(buffer[n:])
		n += more
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if Sum(buffer[:n]) != file.Hash {
		return errMismatch
	}
	tally.move(int64(n))
	return dir.write(file, buffer[:n])
}

func (d *delivery) makeLinks(links []Link) error {
	for _, link := range links {
		if err := d.makeLink(link); err != nil {
			return &FileError{link.Path, err}
		}
	}
	return nil
}

func (d *delivery) makeLink(link Link) error {
	if err := d.root.MkdirAll(cmp.Or(parent(link.Path), "."), 0o777); err != nil {
		return err
	}
	// Validate judged the link by where the tree puts it. Under a link that was in the destination
	// before, it would land at another depth, from which the same target may lead outside.
	for dir := parent(link.Path); dir != "" && strings.Contains(link.Target, ".."); dir = parent(dir) {
		if _, err := d.root.Readlink(dir); err == nil {
			return refuse.Errorf("it would be made under the link %q, from where %q could lead outside its destination", dir, link.Target)
		}
	}
	partial := path.Join(parent(link.Path), partialPrefix+rand.Text()+partialSuffix)
	if err := d.root.Symlink(link.Target, partial); err != nil {
		return err
	}
	err := d.root.Rename(partial, link.Path)
	if err != nil {
		_ = d.root.Remove(partial) // the first error matters more
	}
	return err
}
