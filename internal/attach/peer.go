package attach

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// Peer is a store on another machine, which Serve answers for there. It is not trusted: it is sent
// nothing but the trees that are pushed, and what it sends is checked.
type Peer struct{ post Post }

// Post carries a call to a store's Answer, and returns the reply. A call that the store failed is a Failure.
type Post func(ctx context.Context, call Call, body io.Reader) (io.ReadCloser, error)

// NewPeer returns the peer whose routes are under baseURL + "/attach/".
func NewPeer(client *http.Client, baseURL string) *Peer {
	return &Peer{func(ctx context.Context, call Call, body io.Reader) (io.ReadCloser, error) {
		return postTo(ctx, client, strings.TrimSuffix(baseURL, "/")+routePrefix+string(call), body)
	}}
}

const otherStore = "the other machine's store"

// Push copies named trees to the peer, sending only the content that it lacks. Each tree appears
// there whole or not at all, and calling Push again resumes.
func (s *Store) Push(ctx context.Context, peer *Peer, keys []string) error {
	for keys := range slices.Chunk(keys, treesAtOnce) {
		trees, err := s.records(ctx, keys)
		if err == nil {
			err = s.push(ctx, peer, trees, func(wants []want) error { return s.upload(ctx, peer, wants) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) push(ctx context.Context, peer *Peer, trees []keyed, upload func([]want) error) error {
	offered := sync.OnceValues(func() (map[string]want, error) {
		objects, absent, err := s.objectsOf(ctx, trees)
		if err == nil && len(absent) > 0 {
			_ = s.backend.condemn(ctx, absent[0].Name) // a reader may have no right to write
			err = absent[0].damaged(s.address)
		}
		return objects, err
	})
	offer := func() ([]want, error) {
		wants, err := ask[want](ctx, peer, callOffer, trees)
		if err != nil || len(wants) == 0 {
			return nil, err
		}
		objects, err := offered()
		if err != nil {
			return nil, err
		}
		for i, w := range wants {
			known, ok := objects[w.Name]
			if !ok || !w.isManifest() && w.Size != known.Size {
				return nil, fmt.Errorf("%s asked for %.80q, which is in none of the trees sent to it", otherStore, w.Name)
			}
			wants[i].path = known.path
		}
		return wants, checkWants(wants)
	}
	return inRounds(offer, upload)
}

// upload sends a list of the objects, and then the objects.
func (s *Store) upload(ctx context.Context, peer *Peer, wants []want) error {
	body, to := io.Pipe()
	sent := make(chan error, 1)
	go func() {
		err := writeList(to, wants)
		if err == nil {
			err = s.send(ctx, wants, to)
		}
		sent <- errors.Join(err, to.Close())
	}()
	reply, err := peer.post(ctx, callStore, body)
	if err == nil {
		closeQuietly(reply)
	}
	closeQuietly(body)
	if ours := <-sent; ours != nil && !errors.Is(ours, io.ErrClosedPipe) {
		return ours
	}
	return err
}

// Pull copies named trees from the peer, in place of any with those keys, fetching only the content
// that this store lacks. It refuses a tree that Validate does; a tree's Root is the peer's word.
// A tree that the peer lacks is fs.ErrNotExist. Calling Pull again resumes.
func (s *Store) Pull(ctx context.Context, peer *Peer, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	w, err := s.Begin(ctx)
	if err != nil {
		return err
	}
	defer closeQuietly(w)
	for keys := range slices.Chunk(keys, treesAtOnce) {
		if err := w.pull(ctx, peer, keys); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) pull(ctx context.Context, peer *Peer, keys []string) error {
	trees, err := ask[keyed](ctx, peer, callRecords, keys)
	if err != nil {
		return err
	}
	if !slices.EqualFunc(trees, keys, func(tree keyed, key string) bool { return tree.Key == key }) {
		return errors.New(otherStore + " sent other trees than those asked for")
	}
	return inRounds(func() ([]want, error) { return w.offer(ctx, trees) }, func(wants []want) error {
		reply, err := postList(ctx, peer, callFetch, wants)
		if err != nil {
			return err
		}
		defer closeQuietly(reply)
		return w.receive(ctx, wants, reply, otherStore)
	})
}

// inRounds moves what offer says is lacking until nothing is.
func inRounds(offer func() ([]want, error), move func([]want) error) error {
	const mostTimes = 3
	times := map[string]int{}
	for {
		wants, err := offer()
		if err != nil || len(wants) == 0 {
			return err
		}
		for _, w := range wants {
			if times[w.Name]++; times[w.Name] > mostTimes {
				return &FileError{w.path, fmt.Errorf("%w: it was copied %d times and never arrived whole", ErrDamaged, mostTimes)}
			}
		}
		if err := move(wants); err != nil {
			return err
		}
	}
}

// item is what passes between peers in JSON lists.
type item interface{ string | keyed | want }

// readList reads a list item by item, so that a long one is refused before it fills memory. It also
// gives what follows the list.
func readList[T item](from io.Reader) ([]T, io.Reader, error) {
	var list []T
	decoder := json.NewDecoder(io.LimitReader(from, largestListing))
	start, err := decoder.Token()
	if err == nil && start != json.Delim('[') {
		err = errors.New("it is not a list")
	}
	for err == nil && decoder.More() {
		if len(list) == wantsAtOnce {
			return nil, nil, fmt.Errorf("a message between stores lists more than %d things", wantsAtOnce)
		}
		var one T
		err = decoder.Decode(&one)
		list = append(list, one)
	}
	if err == nil {
		_, err = decoder.Token()
	}
	if err != nil {
		return nil, nil, fmt.Errorf("a message between stores cannot be read: %w", err)
	}
	return list, io.MultiReader(decoder.Buffered(), from), nil
}

func writeList[T item](to io.Writer, list []T) error {
	if list == nil {
		list = []T{}
	}
	data, err := json.Marshal(list)
	if err == nil {
		_, err = to.Write(data)
	}
	return err
}

func ask[Reply, Request item](ctx context.Context, peer *Peer, call Call, request []Request) ([]Reply, error) {
	body, err := postList(ctx, peer, call, request)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(body)
	reply, _, err := readList[Reply](body)
	return reply, err
}

func postList[T item](ctx context.Context, peer *Peer, call Call, list []T) (io.ReadCloser, error) {
	var body bytes.Buffer
	if err := writeList(&body, list); err != nil {
		return nil, err
	}
	return peer.post(ctx, call, &body)
}

func postTo(ctx context.Context, client *http.Client, url string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, body)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("reaching %s: %w", otherStore, err)
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer closeQuietly(response.Body)
	return nil, Failure(response.StatusCode, otherStore+": "+peerText(response.Body))
}

// Failure is the error of a call that was answered with a status, as Call.Status gives.
func Failure(status int, text string) error { return &peerError{status, text} }

type peerError struct {
	status int
	text   string
}

func (e *peerError) Error() string { return e.text }

func (e *peerError) Is(target error) bool {
	return target == fs.ErrNotExist && e.status == statusMissing || target == ErrDamaged && e.status == statusDamaged
}
