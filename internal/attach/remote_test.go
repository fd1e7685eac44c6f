package attach

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"testing/iotest"
)

var errLineCut = errors.New("cut")

// served is a store behind a line that is cut once in each direction, after cutAt bytes of one call.
type served struct {
	fixture
	remote       *Remote
	cutAt        map[Call]int64
	calls, bytes int
}

func newServed(t *testing.T) *served {
	s := &served{fixture: inFolder(t)}
	carry := func(call Call, from io.Reader) io.Reader {
		data, _ := io.ReadAll(from)
		if at := s.cutAt[call]; at > 0 && at < int64(len(data)) {
			s.bytes, s.cutAt[call] = s.bytes+int(at), 0
			return io.MultiReader(bytes.NewReader(data[:at]), iotest.ErrReader(errLineCut))
		}
		s.bytes += len(data)
		return bytes.NewReader(data)
	}
	s.remote = &Remote{Name: "there", Post: func(ctx context.Context, call Call, body io.Reader) (io.ReadCloser, error) {
		var reply bytes.Buffer
		s.calls++
		err := s.Answer(ctx, "j", call, carry(call, body), &reply)
		return io.NopCloser(carry(call, &reply)), err
	}, Resume: func(_ context.Context, transfer func() error) (err error) {
		for err = transfer(); errors.Is(err, errLineCut); {
			err = transfer()
		}
		return err
	}}
	return s
}

// send calls meanwhile between hashing the files and sending them.
func (s *served) send(key string, content files, meanwhile func(dir string)) error {
	out := NewOutgoing()
	dir, entries := s.write(content)
	w := must(out.Begin(s.Context()))
	s.ok(w.Put(s.Context(), dir, entries, nil))
	s.ok(w.PutTree(s.Context(), key, Tree{Root: dir, Files: entries}))
	meanwhile(dir)
	s.calls, s.bytes = 0, 0
	return s.remote.Send(s.Context(), out, key, nil)
}

func TestARemoteMovesEachByteOnceInFewCalls(t *testing.T) {
	const large, slack = 3 << 20, 200 << 10
	s, content := newServed(t), many(300)
	content["large"], content["a/same"], content["b/same"] = noise(1, large), "same", "same"
	s.cutAt = map[Call]int64{callStore: 2 << 20, callFetch: 2 << 20}
	spent := func(what string, most int) {
		t.Helper()
		if s.calls > 10 || s.bytes > most {
			t.Errorf("%s took %d calls and %d bytes", what, s.calls, s.bytes)
		}
	}
	s.ok(s.send("j/inputs", content, func(string) {}))
	spent("sending", large+slack)
	s.delivers("j/inputs", content)
	content["new"] = "new"
	s.ok(s.send("j/outputs/0", content, func(string) {}))
	spent("sending it with one more file", slack)

	s.calls, s.bytes = 0, 0
	listed, dir := must(s.remote.List(t.Context(), "j/outputs")), t.TempDir()
	s.ok(s.remote.Get(t.Context(), dir, must(s.remote.Tree(t.Context(), listed[0].Key)), nil))
	s.holds(dir, content)
	spent("fetching", large+slack)
	if s.cutAt[callStore]+s.cutAt[callFetch] != 0 {
		t.Errorf("the line was not cut: %v", s.cutAt)
	}
}

func TestARemoteAndFilesThatChange(t *testing.T) {
	s := newServed(t)
	rewrite := func(text string) func(string) {
		return func(dir string) { s.ok(os.WriteFile(filepath.Join(dir, "log"), []byte(text), 0o644)) }
	}
	s.ok(s.send("j/grown", files{"log": "one", "z": "last"}, rewrite("one two")))
	s.delivers("j/grown", files{"log": "one", "z": "last"})
	if err := s.send("j/changed", files{"log": "three"}, rewrite("other")); !errors.Is(err, ErrChanged) {
		t.Errorf("a rewritten file: %v", err)
	}
	s.overwrite(nameOf("one"), "ONE")
	dir := t.TempDir()
	s.failsWith(s.remote.Get(t.Context(), dir, must(s.remote.Tree(t.Context(), "j/grown")), nil), "log", "damaged")
	s.holds(dir, files{"z": "last"})
}

func TestAnAnswerKeepsToItsJob(t *testing.T) {
	s := newServed(t)
	s.submit("jj/inputs", files{"a": "private"})
	_, listErr := s.remote.List(t.Context(), "jj")
	_, treeErr := s.remote.Tree(t.Context(), "jj/inputs")
	for _, err := range []error{listErr, treeErr, s.send("jj/inputs", files{"a": "b"}, func(string) {})} {
		s.failsWith(err, "not among this job's files")
	}
	_, err := s.remote.Tree(t.Context(), "j/../jj/inputs")
	s.failsWith(err, "cannot name a tree")
}
