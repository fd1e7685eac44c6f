package attach

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// remote is a folder store behind HTTP/2.
type remote struct {
	fixture
	peer            *Peer
	requests, bytes atomic.Int64
}

type countingBody struct {
	io.ReadCloser
	count *atomic.Int64
}

func (b countingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.count.Add(int64(n))
	return n, err
}

// newRemote answers the routes in instead with those handlers.
func newRemote(t *testing.T, instead map[Call]http.HandlerFunc) *remote {
	t.Helper()
	r := &remote{fixture: inFolder(t)}
	honest := Serve(r.Store)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.requests.Add(1)
		request.Body = countingBody{request.Body, &r.bytes}
		if handle := instead[Call(strings.TrimPrefix(request.URL.Path, routePrefix))]; handle != nil {
			handle(w, request)
		} else {
			honest.ServeHTTP(w, request)
		}
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	r.peer = NewPeer(server.Client(), server.URL)
	return r
}

// sweep stores a large tree and enough tiny ones to be flushed together.
func (f fixture) sweep() (keys []string, contents []files) {
	contents = []files{assorted(), nil}
	maps.Copy(contents[0], many(30))
	for i := range 2 * fewFiles {
		contents = append(contents, files{"out": strconv.Itoa(i)})
	}
	for i, content := range contents {
		keys = append(keys, "j/outputs/"+strconv.Itoa(i))
		f.submit(keys[i], content)
	}
	return keys, contents
}

func push(f fixture) {
	r := newRemote(f.T, nil)
	keys, contents := f.sweep()
	large := contents[0]["two parts"]
	r.overwrite(stagedName(nameOf(large)), large[:leastPart])
	f.ok(f.Push(f.Context(), r.peer, keys))
	if requests, bytes := r.requests.Swap(0), r.bytes.Load(); requests != 5 || bytes > 3*smallFile {
		f.Errorf("took %d requests and %d bytes", requests, bytes)
	}
	for i, key := range keys {
		r.delivers(key, contents[i])
	}
	if f.ok(f.Push(f.Context(), r.peer, keys)); r.requests.Load() != 1 {
		f.Errorf("pushing again took %d requests", r.requests.Load())
	}

	r.overwrite(nameOf(large), noise(9, len(large)))
	r.failsWith(r.Get(f.Context(), f.TempDir(), must(r.Tree(f.Context(), keys[0])), nil), "damaged")
	r.overwrite(stagedName(nameOf(large)), "a bad beginning")
	f.ok(f.Push(f.Context(), r.peer, keys))
	r.delivers(keys[0], contents[0])
}

func pull(f fixture) {
	r := newRemote(f.T, nil)
	keys, contents := r.sweep()
	if f.ok(f.Pull(f.Context(), r.peer, keys)); r.requests.Swap(0) != 3 {
		f.Error("pulling did not take 3 requests")
	}
	for i, key := range keys {
		f.delivers(key, contents[i])
	}
	if f.ok(f.Pull(f.Context(), r.peer, keys)); r.requests.Load() != 1 {
		f.Errorf("pulling again took %d requests", r.requests.Load())
	}
	if err := f.Pull(f.Context(), r.peer, []string{"none"}); !errors.Is(err, fs.ErrNotExist) {
		f.Errorf("a tree that is not there gives %v", err)
	}
}

func peerDamage(f fixture) {
	for i, size := range []int{10, smallFile, leastPart + 1} {
		r, key, good := newRemote(f.T, nil), strconv.Itoa(i), noise(1, size)
		refused := func(from, to fixture, key string, transfer func() error) {
			from.submit(key, files{"the.file": good})
			from.overwrite(nameOf(good), noise(2, size))
			err := transfer()
			f.failsWith(err, "the.file")
			if _, absent := to.Tree(f.Context(), key); !errors.Is(err, ErrDamaged) || !errors.Is(absent, fs.ErrNotExist) {
				f.Errorf("%d damaged bytes gave %v, and then the tree gave %v", size, err, absent)
			}
		}
		refused(r.fixture, f, "pulled"+key, func() error { return f.Pull(f.Context(), r.peer, []string{"pulled" + key}) })
		refused(f, r.fixture, key, func() error { return f.Push(f.Context(), r.peer, []string{key}) })
		f.submit(key, files{"the.file": good})
		f.ok(f.Push(f.Context(), r.peer, []string{key}))
		r.delivers(key, files{"the.file": good})
	}
}

func answer[T item](list ...T) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _ = writeList(w, list) }
}

func TestPushSendsOnlyWhatItsTreesHold(t *testing.T) {
	f := inFolder(t)
	f.submit("shared", files{"a": "shared"})
	f.submit("private", files{"a": "private"})
	for _, name := range []string{nameOf("private"), treeName("private"), "../x"} {
		r := newRemote(t, map[Call]http.HandlerFunc{callOffer: answer(want{Name: name, Size: 7})})
		f.failsWith(f.Push(t.Context(), r.peer, []string{"shared"}), "in none of the trees")
	}
	r := newRemote(t, map[Call]http.HandlerFunc{callOffer: answer(want{Name: nameOf("shared"), Size: 6})})
	f.failsWith(f.Push(t.Context(), r.peer, []string{"shared"}), "never arrived")
}

func TestPullChecksWhatItIsSent(t *testing.T) {
	recordOf := func(tree Tree) record {
		r := record{Extras: tree.Extras()}
		r.Check = r.check()
		return r
	}
	sending := func(data string, failure error) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			out := newFrameWriter(w)
			must(io.WriteString(out, data))
			_, _ = out.end(failure), out.flush()
		}
	}
	for complaint, instead := range map[string]map[Call]http.HandlerFunc{
		"other trees":             {callRecords: answer(keyed{"b", recordOf(Tree{})})},
		"outside its destination": {callRecords: answer(keyed{"a", recordOf(Tree{Links: []Link{{"l", "/etc"}}})})},
		"damaged on its way":      {callRecords: answer(keyed{"a", record{Manifest: "../../x", Extras: []byte("{}")}})},
		"lists more than":         {callRecords: answer(make([]keyed, wantsAtOnce+1)...)},
		"never arrived":           {callFetch: sending("something else", nil)},
		"connection broke":        {callFetch: func(http.ResponseWriter, *http.Request) {}},
		`"\x1b[2J"`:               {callFetch: sending("", errors.New("\x1b[2J"))},
	} {
		f, r := inFolder(t), newRemote(t, instead)
		r.submit("a", files{"a": "a"})
		f.failsWith(f.Pull(t.Context(), r.peer, []string{"a"}), complaint)
		if stored := append(f.names(treePrefix), f.names(manifestPrefix)...); len(stored) > 0 {
			t.Errorf("%s: stored %q", complaint, stored)
		}
	}
}

func TestServeTakesOnlyContentsNames(t *testing.T) {
	r := newRemote(t, nil)
	for _, route := range []Call{callFetch, callStore} {
		_, err := postList(t.Context(), r.peer, route, []want{{Name: "Data/../../x.xxh128"}})
		r.failsWith(err, "not valid")
	}
	_, err := ask[keyed](t.Context(), r.peer, callRecords, []string{"../x"})
	r.failsWith(err, "cannot name a tree")
}

func TestFolderDropsAbandonedTransfers(t *testing.T) {
	f := inFolder(t)
	f.submit("a", nil)
	old, recent := stagedName(nameOf("old")), stagedName(nameOf("recent"))
	f.overwrite(old, "o")
	f.overwrite(recent, "r")
	f.ok(os.Chtimes(f.address+"/"+old, time.Time{}, time.Now().Add(-2*abandoned)))
	must(f.Collect(t.Context(), 0))
	if left := strings.Join(f.names(stagingDir+"/"), " "); left != recent {
		t.Errorf("left %s", left)
	}
}
