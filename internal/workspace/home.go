// Package workspace is a job's files from submission to delivery: it freezes
// them, lays them out for each allocation, stores what tasks write, brings
// that back, and frees it all.
//
// In the store, a job has these trees:
//
//	KEY/inputs                          what was frozen
//	KEY/project                         that and the project, for a job that may go abroad with no snapshot
//	KEY/checkpoints/TASK                a checkpoint folder that was abroad
//	KEY/outputs/STEP/TASK-ATTEMPT       what an attempt wrote that is to be brought back
//	KEY/outputs/STEP/TASK-ATTEMPT-rest  what else it wrote
//
// All that holds only on the submitter's machine is in the job's local folder.
// Abroad, on a machine that lacks the submitter's files, there is none, and nothing is linked in place.
package workspace

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/core/job"
)

// ErrExpired is a job whose files are gone.
var ErrExpired = errors.New("its files have expired, and were freed by the farm's retention setting")

// Home is croft's state folder.
type Home string

// DefaultStore is the store of a farm that names none. Each owner has one, since the hash does not resist deliberate collisions.
func (h Home) DefaultStore() string {
	return filepath.Join(string(h), "attachments", strconv.Itoa(os.Geteuid()))
}

// locals has a folder for each key that this home gave out, which is how it knows its own in a shared store.
func (h Home) locals() string { return filepath.Join(string(h), "attached") }

func (h Home) statCaches() string { return filepath.Join(string(h), "stat-cache") }

// address is that of a local folder's store. A relative one is in the home.
func (h Home) address(l local) (string, error) {
	data, err := os.ReadFile(l.file(storeFile))
	if address := string(data); address == "" || filepath.IsAbs(address) || strings.HasPrefix(address, "s3://") {
		return address, err
	}
	return filepath.Join(string(h), string(data)), err
}

// Movable gives, for a file of the home that names a store in it, what that file must hold in a copy of the home.
func (h Home) Movable(name string) (content string, ok bool) {
	path := filepath.Join(string(h), name)
	if filepath.Base(path) != storeFile || filepath.Dir(filepath.Dir(path)) != h.locals() {
		return "", false
	}
	address, err := h.address(local(filepath.Dir(path)))
	return Relative(string(h), address), err == nil && job.Within(string(h), address)
}

func inputsKey(key string) string  { return key + "/inputs" }
func outputsKey(key string) string { return key + "/outputs" }

// local is a job's local folder.
type local string

const (
	// storeFile has the store's address. It is written first and removed last.
	storeFile = "store"
	// reachFile has a reach. The job has expired when it is gone.
	reachFile = "reach"
	// seenFile has the fingerprints of what the outputs held at submission.
	seenFile = "seen"
)

func (l local) file(name string) string { return filepath.Join(string(l), name) }

// reach is what a workspace links in place.
type reach struct {
	Links []placeLink `json:"links,omitempty"`
	// Open folders have all that is in them linked, as it is when the allocation starts.
	Open []job.Text `json:"open,omitempty"`
}

type placeLink struct {
	Path job.Text `json:"path"`
	// Target is empty where it is Path itself.
	Target job.Text `json:"target,omitempty"`
}

func (l local) register(store string) error {
	if err := os.MkdirAll(string(l), 0o700); err != nil {
		return err
	}
	return os.WriteFile(l.file(storeFile), []byte(store), 0o600)
}

func (l local) save(r reach, seen []fingerprint) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if len(seen) > 0 {
		packed := make([]byte, 0, len(seen)*len(fingerprint{}))
		for _, f := range seen {
			packed = append(packed, f[:]...)
		}
		// If a crash loses this, outputs go beside the old files and not over them.
		if err := os.WriteFile(l.file(seenFile), packed, 0o600); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(l.file(reachFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

func (l local) reach() (r reach, err error) {
	if l == "" {
		return r, nil
	}
	data, err := os.ReadFile(l.file(reachFile))
	if absent(err) {
		return r, ErrExpired
	} else if err != nil {
		return r, err
	}
	err = json.Unmarshal(data, &r)
	return r, err
}

// submitted is the file system's time at submission, in nanoseconds, or 0 if that is not known.
func (l local) submitted() (int64, error) {
	if l == "" {
		return 0, nil
	}
	s, err := lstat(l.file(reachFile))
	if absent(err) {
		return 0, ErrExpired
	}
	return s.mtime, err
}

func (l local) seen() map[fingerprint]bool {
	seen := map[fingerprint]bool{}
	if l == "" {
		return seen
	}
	packed, _ := os.ReadFile(l.file(seenFile)) // without it, every file counts as changed
	for size := len(fingerprint{}); len(packed) >= size; packed = packed[size:] {
		seen[fingerprint(packed)] = true
	}
	return seen
}
