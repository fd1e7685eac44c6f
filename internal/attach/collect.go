package attach

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// manifestsAtOnce is low because each is held in memory.
	manifestsAtOnce = 8
	// abandoned is how long an unfinished transfer is kept for resuming.
	abandoned = 24 * time.Hour
	// sharedGrace is how long content is kept in a store that also has Deadline Cloud's manifests.
	// Its clients take no lease, and for this long they remember content that they have found.
	sharedGrace = 30 * 24 * time.Hour
)

// Freed is the content that Collect deleted.
type Freed struct {
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
}

// Collect deletes the content that croft stored and no tree or manifest refers to. It waits up to
// patience for open Writers to close, and is then ErrBusy; new ones wait while it runs.
func (s *Store) Collect(ctx context.Context, patience time.Duration) (Freed, error) {
	sweeper, err := s.backend.exclude(ctx, patience)
	if err != nil {
		return Freed{}, err
	}
	freed, err := s.sweep(ctx, sweeper)
	return freed, errors.Join(err, sweeper.close())
}

func (s *Store) sweep(ctx context.Context, sweeper sweeper) (Freed, error) {
	manifests, err := s.backend.list(ctx, manifestPrefix)
	if err != nil {
		return Freed{}, err
	}
	used, err := s.namedManifests(ctx)
	if err != nil {
		return Freed{}, err
	}
	var garbage, live []object
	var grace time.Duration
	for _, manifest := range manifests {
		switch {
		case !strings.HasPrefix(manifest.name, ownManifests):
			live, grace = append(live, manifest), sharedGrace
		case used[manifest.name]:
			live = append(live, manifest)
		default:
			garbage = append(garbage, manifest)
		}
	}
	wanted, err := s.contentOf(ctx, live)
	if err != nil {
		return Freed{}, err
	}
	content, err := s.backend.list(ctx, dataPrefix)
	if err != nil {
		return Freed{}, err
	}
	garbage = append(garbage, slices.DeleteFunc(content, func(o object) bool {
		hash, named := hashOf(o.name)
		return !named || wanted[hash] || grace > 0 && time.Since(o.time) < grace
	})...)

	var freed Freed
	var mutex sync.Mutex
	err = each(ctx, s.backend.width(), len(garbage), func(ctx context.Context, i int) error {
		gone, err := sweeper.discard(ctx, garbage[i].name)
		if gone && strings.HasPrefix(garbage[i].name, dataPrefix) {
			mutex.Lock()
			defer mutex.Unlock()
			freed.Files++
			freed.Bytes += garbage[i].size
		}
		return err
	})
	if err != nil {
		return freed, err
	}
	return freed, sweeper.tidy(ctx)
}

// namedManifests gives the names of the manifests that trees refer to.
func (s *Store) namedManifests(ctx context.Context) (map[string]bool, error) {
	trees, err := s.List(ctx, "")
	if err != nil {
		return nil, err
	}
	used := map[string]bool{}
	var mutex sync.Mutex
	return used, each(ctx, s.backend.width(), len(trees), func(ctx context.Context, i int) error {
		record, err := s.readRecord(ctx, treeName(trees[i].Key))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrDamaged) {
			return nil // nothing can be delivered from it
		}
		mutex.Lock()
		defer mutex.Unlock()
		used[ownManifests+record.Manifest] = true
		return err
	})
}

// contentOf gives the content that the manifests refer to.
func (s *Store) contentOf(ctx context.Context, manifests []object) (map[Hash]bool, error) {
	wanted := map[Hash]bool{}
	var mutex sync.Mutex
	return wanted, each(ctx, manifestsAtOnce, len(manifests), func(ctx context.Context, i int) error {
		name := manifests[i].name
		data, err := readAll(ctx, s.backend, name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return fmt.Errorf("nothing was freed, because %s could not be read: %w", name, err)
		}
		mutex.Lock()
		defer mutex.Unlock()
		for hash := range quotedHashes(data) {
			wanted[hash] = true
		}
		return nil
	})
}

// quotedHashes yields everything in a manifest that looks like a hash. Unlike decoding, this errs
// towards keeping content, whatever the manifest's version and even if it is damaged.
func quotedHashes(manifest []byte) iter.Seq[Hash] {
	return func(yield func(Hash) bool) {
		var hash Hash
		for text := range bytes.SplitSeq(manifest, []byte{'"'}) {
			if len(text) != hex.EncodedLen(len(hash)) {
				continue
			}
			if _, err := hex.Decode(hash[:], text); err == nil && !yield(hash) {
				return
			}
		}
	}
}
