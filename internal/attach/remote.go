package attach

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
)

// Remote is a server's store, for a client that keeps none of its own. As a Peer is, it is not trusted.
type Remote struct {
	// Name is for messages.
	Name string
	Post Post
	// Resume runs a transfer, and again while its connection is cut. Each goes on from where the last was.
	Resume func(ctx context.Context, transfer func() error) error
}

// Address is its Name.
func (r *Remote) Address() string { return r.Name }

// Send copies a tree, with only the content that the server lacks. A file whose content is no longer what was hashed is ErrChanged.
func (r *Remote) Send(ctx context.Context, from *Outgoing, key string, progress func(Progress)) error {
	trees, err := from.records(ctx, []string{key})
	if err != nil {
		return err
	}
	peer := &Peer{r.Post}
	err = r.Resume(ctx, func() error {
		return from.push(ctx, peer, trees, func(wants []want) error {
			var files []Entry
			for _, w := range wants {
				if !w.isManifest() {
					files = append(files, Entry{Size: w.Size})
				}
			}
			from.files.meter = &meter{}
			defer from.files.meter.watch(files, progress)()
			return from.upload(ctx, peer, wants)
		})
	})
	if file, ok := errors.AsType[*FileError](err); ok && errors.Is(err, ErrDamaged) {
		return &FileError{file.Path, ErrChanged}
	}
	return err
}

func askRemote[Reply item](ctx context.Context, r *Remote, call Call, request []string) (reply []Reply, err error) {
	err = r.Resume(ctx, func() error {
		reply, err = ask[Reply](ctx, &Peer{r.Post}, call, request)
		return err
	})
	return reply, err
}

// List is Store.List, without the times.
func (r *Remote) List(ctx context.Context, prefix string) (trees []Named, err error) {
	for last := ""; ; {
		keys, err := askRemote[string](ctx, r, callList, []string{prefix, last})
		for _, key := range keys {
			if key <= last || !strings.HasPrefix(key, prefix+"/") || len(trees) == 2*mostObjects {
				return nil, fmt.Errorf("%s listed %.80q, which was not asked for", r.Name, key)
			}
			trees, last = append(trees, Named{Key: key}), key
		}
		if err != nil || len(keys) < wantsAtOnce {
			return trees, err
		}
	}
}

// Tree is Store.Tree.
func (r *Remote) Tree(ctx context.Context, key string) (Tree, error) {
	trees, err := r.Trees(ctx, []string{key})
	return trees[0], err
}

// Trees is Store.Trees, in two calls for each thousand.
func (r *Remote) Trees(ctx context.Context, keys []string) ([]Tree, error) {
	trees := make([]Tree, len(keys))
	for at := 0; at < len(keys); at += treesAtOnce {
		some := keys[at:min(len(keys), at+treesAtOnce)]
		records, err := askRemote[keyed](ctx, r, callRecords, some)
		if err != nil {
			return trees, err
		}
		if !slices.EqualFunc(records, some, func(tree keyed, key string) bool { return tree.Key == key && tree.Record.sound() }) {
			return trees, errors.New(r.Name + " sent other trees than those asked for")
		}
		if err := r.Resume(ctx, func() error { return r.decode(ctx, records, trees[at:]) }); err != nil {
			return trees, err
		}
	}
	return trees, nil
}

func (r *Remote) decode(ctx context.Context, records []keyed, into []Tree) (err error) {
	in := &sequence{peer: &Peer{r.Post}}
	defer in.drop()
	for _, tree := range records {
		if tree.Record.Manifest != "" {
			in.wants = append(in.wants, want{Name: ownManifests + tree.Record.Manifest})
		}
	}
	s := &Store{r.Name, in}
	for i, tree := range records {
		var manifest []byte
		if tree.Record.Manifest != "" {
			manifest, err = s.readManifest(ctx, tree.Record.Manifest)
		}
		if err == nil {
			into[i], err = Decode(manifest, tree.Record.Extras)
		}
		if err != nil {
			return s.treeError(tree.Key, err)
		}
	}
	return nil
}

// Get is Store.Get.
func (r *Remote) Get(ctx context.Context, dir string, tree Tree, progress func(Progress)) error {
	wants := make([]want, len(tree.Files))
	for i, file := range tree.Files {
		wants[i] = want{Name: dataName(file.Hash), Size: file.Size}
	}
	return r.Resume(ctx, func() error {
		in := &sequence{peer: &Peer{r.Post}, wants: wants}
		defer in.drop()
		return (&Store{r.Name, in}).Get(ctx, dir, tree, progress)
	})
}

// sequence is a backend that knows in what order its objects will be opened, and so fetches many in one call.
// Whenever one is skipped, or not read to its end, it makes a new call.
type sequence struct {
	uncollected
	peer  *Peer
	wants []want
	// body brings the wants from next up to end. It is nil between calls.
	body      io.Closer
	frames    *frameReader
	next, end int
}

func (s *sequence) width() int                             { return 1 }
func (s *sequence) begin(context.Context) (session, error) { return nil, errors.ErrUnsupported }

func (s *sequence) drop() {
	if s.body != nil {
		closeQuietly(s.body)
		s.body = nil
	}
}

func (s *sequence) open(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	const atOnce = 4096
	at := s.next
	for at < len(s.wants) && s.wants[at].Name != name {
		at++
	}
	if at == len(s.wants) { // a large file is asked for again if the part that was kept is at fault
		if at = slices.IndexFunc(s.wants, func(w want) bool { return w.Name == name }); at < 0 {
			return nil, fs.ErrNotExist
		}
	}
	if s.body == nil || at != s.next || at == s.end || offset > 0 {
		s.drop()
		s.end = min(len(s.wants), at+atOnce)
		asked := slices.Clone(s.wants[at:s.end])
		asked[0].Offset = offset
		body, err := postList(ctx, s.peer, callFetch, asked)
		if err != nil {
			return nil, err
		}
		s.body, s.frames = body, newFrameReader(body)
	}
	s.next = at + 1
	s.frames.next()
	return &inTurn{s, largestListing + s.wants[at].Size}, nil
}

// inTurn reads one object of a sequence.
type inTurn struct {
	from *sequence
	left int64
}

func (t *inTurn) Read(p []byte) (int, error) {
	n, err := t.from.frames.Read(p)
	if t.left -= int64(n); t.left < 0 || errors.Is(err, ErrDamaged) {
		return n, errMismatch
	}
	return n, err
}

func (t *inTurn) Close() error {
	if t.from.frames.err != io.EOF { //nolint:errorlint // a wrapped one is a broken connection
		t.from.drop()
	}
	return nil
}
