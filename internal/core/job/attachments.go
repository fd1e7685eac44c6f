package job

import (
	"path"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/refuse"
)

// Transfer is what a submitter asks to have travel with a job. Its paths are absolute.
type Transfer struct {
	// Snapshot freezes the project that the working folder is in.
	Snapshot bool
	// Inputs are files and folders to freeze.
	Inputs []string
	// Remote are the addresses of inputs that workers fetch.
	Remote []string
	// Outputs are files and folders to bring back.
	Outputs []string
	// References are only mapped.
	References []string
	// Bundle marks paths that come from a job bundle. Then a missing input is
	// a warning, every output is a folder, and nothing unnamed is in reach.
	Bundle bool
	// Travels marks a job that may run on a machine with none of the submitter's files.
	// Its project is frozen for such a machine, and otherwise it behaves as it would without.
	Travels bool
}

// Empty reports whether nothing travels.
func (t Transfer) Empty() bool {
	return !t.Snapshot && !t.Travels && len(t.Inputs)+len(t.Remote)+len(t.Outputs) == 0
}

// Attachments says where a job's stored files are. It goes to every allocation.
// Its paths are absolute, as they were for the submitter.
type Attachments struct {
	// Store is an absolute folder or an s3:// address.
	Store string `json:"store"`
	// Key names the job in the store. It is random, since a store may serve several homes.
	Key string `json:"key"`
	// Root is the folder that holds all that travels.
	Root Text `json:"root"`
	// Dir is the working folder with its links resolved. A bundle has none.
	Dir Text `json:"dir,omitempty"`
	// Inputs are the project, if it was frozen, and then the other paths that were. A bundle's, which may be many, are left out.
	Inputs  []Text `json:"inputs,omitempty"`
	Outputs []Text `json:"outputs,omitempty"`
	// Sources are the inputs that workers fetch.
	Sources []Source `json:"sources,omitempty"`
	// Snapshot holds back what tasks write outside Outputs, until it is asked for.
	Snapshot bool `json:"snapshot,omitempty"`
	// Project is the folder that was frozen only for machines that lack the submitter's files.
	Project Text `json:"project,omitempty"`
	// InPlace marks a job that named no attachments. On the submitter's machine it runs as if it had none.
	InPlace bool `json:"in_place,omitempty"`
	// Local is a folder with all that holds only on the submitter's machine, such as what to link in place.
	Local Text `json:"local,omitempty"`
}

// Bundle reports whether the attachments are a job bundle's.
func (a *Attachments) Bundle() bool { return a.Dir == "" }

// Abroad reports whether the attachments are for a machine that lacks the submitter's files.
func (a *Attachments) Abroad() bool { return a.Local == "" }

// Validate refuses attachments whose paths are not plain, or not inside their root. There may be none.
func (a *Attachments) Validate() error {
	if a == nil {
		return nil
	}
	if a.Store == "" || a.Key == "" || strings.Trim(a.Key, "0123456789abcdef") != "" {
		return refuse.Errorf("the attachments need a store, and a key of hexadecimal digits")
	}
	if a.Snapshot && len(a.Inputs) == 0 {
		return refuse.Errorf("the attachments of a snapshot must name its project")
	}
	if !isClean(a.Root) || a.Local != "" && !isClean(a.Local) {
		return refuse.Errorf("the attachments' folders must be absolute paths with no . or .. in them")
	}
	for _, s := range a.Sources {
		if err := s.validate(); err != nil {
			return err
		}
	}
	for _, p := range slices.Concat([]Text{a.Dir, a.Project}, a.Inputs, a.Outputs) {
		if p != "" && (!isClean(p) || !Within(string(a.Root), string(p))) {
			return refuse.Errorf("the attachments name %.200q, which is not a plain path inside their root, %.200q", p, a.Root)
		}
	}
	return nil
}

func isClean(p Text) bool { return path.IsAbs(string(p)) && path.Clean(string(p)) == string(p) }

// Within reports whether p is folder or lies in it. Both are clean and absolute.
func Within(folder, p string) bool {
	rest, ok := strings.CutPrefix(p, folder)
	return ok && (rest == "" || rest[0] == '/' || folder == "/")
}
