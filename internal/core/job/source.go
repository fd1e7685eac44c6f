package job

import (
	"path"
	"strings"

	"github.com/croft/croft/internal/core/refuse"
)

// Source is an input that the worker fetches itself, from S3 or the Hugging Face Hub.
type Source struct {
	// Address starts with s3:// or hf://. One on the Hub names a commit.
	Address string `json:"address"`
	// Name is the file or folder that it becomes in the working folder.
	Name string `json:"name"`
	// Hub is the address of the submitter's Hub.
	Hub string `json:"hub,omitempty"`
	// Files are filled in, with presigned addresses, for a worker that lacks the submitter's credentials.
	Files []SourceFile `json:"files,omitempty"`
	// Fault takes their place if they could not be listed.
	Fault string `json:"fault,omitempty"`
}

// SourceFile is one file of a Source.
type SourceFile struct {
	// Path starts with the source's Name.
	Path string `json:"path"`
	URL  string `json:"url"`
	Size int64  `json:"size"`
}

// IsAddress reports whether an input is written with a scheme, and so is not a path.
func IsAddress(input string) bool {
	scheme, _, found := strings.Cut(input, "://")
	return found && Identifier(scheme)
}

func (s Source) validate() error {
	if !IsAddress(s.Address) || s.Name != path.Base(s.Name) || strings.Trim(s.Name, "./") == "" || len(s.Files) > 0 {
		return refuse.Errorf("the input %.200q needs an address and a plain name, and no list of files", s.Address)
	}
	return nil
}

// Named lists the variables that the submitter named, as NAME=value, but for secrets that have yet to be looked up.
func (c Context) Named() []string {
	var named []string
	for _, v := range c.Variables {
		if v.Secret == "" || v.Value != "" {
			named = append(named, v.Name+"="+string(v.Value))
		}
	}
	return named
}
