// Package clusterfile reads the files of `croft place`, `simulate` and `rebalance`: nodes,
// workloads and placements, as YAML, JSON or CSV. Every error that it returns is a refusal.
package clusterfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/format/yamldoc"
)

// A kind is what a file lists.
type kind struct {
	// one and many are its nouns. Many is also the key of its list.
	one, many string
	keys      yamldoc.Keys
	// trace has the columns of openb's CSV, the name first. Those after required may be missing.
	trace    []string
	required int
}

// An entry is one node or workload as it was written, whatever the format.
type entry struct {
	line  int
	name  string
	pairs []yamldoc.Pair
	// row is set instead of pairs for a row of openb's CSV.
	row *row
}

// A source is a file being read. Its Doc collects the errors of a CSV too.
type source struct {
	*yamldoc.Doc
	kind kind
	// lines has the line of each name so far.
	lines map[string]int
	visit func(*source, entry)
}

func withFile(path string, read func(io.Reader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return yamldoc.Unreadable(path, err)
	}
	defer func() { _ = file.Close() }()
	return read(file)
}

// headSize is how far into a file its header may be.
const headSize = 16 << 10

// each calls visit for the entries of a file, and returns all of its errors. The format
// is told from the content, so that a pipe will do. A CSV is streamed, and has no size limit.
func (k kind) each(name string, r io.Reader, visit func(*source, entry)) error {
	raw := bufio.NewReaderSize(r, headSize)
	head, err := raw.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return yamldoc.Unreadable(name, err)
	}
	s := &source{kind: k, lines: map[string]int{}, visit: visit}
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), head) // a cut character at the end does no harm
	if h, ok := findHeader(string(text)); ok {
		if s.Doc, err = yamldoc.Parse(name, []byte("{}")); err != nil {
			return err
		}
		decoder := unicode.BOMOverride(transform.Nop)
		if !strings.Contains(string(text), "\n") {
			decoder = transform.Chain(decoder, runes.Map(returnToNewline))
		}
		s.readTable(transform.NewReader(raw, decoder), h)
		return s.Err()
	}
	if ext := strings.ToLower(filepath.Ext(name)); ext == ".csv" || ext == ".tsv" {
		return refuse.Errorf("%s:1: there is no header; start the file with the columns' names, as in %s, and save it as UTF-8",
			name, strings.Join(k.trace[:k.required], ","))
	}
	if s.Doc, err = parse(name, raw); err != nil {
		return err
	}
	s.readList()
	return s.Err()
}

func returnToNewline(r rune) rune {
	if r == '\r' {
		return '\n'
	}
	return r
}

func parse(name string, r io.Reader) (*yamldoc.Doc, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(yamldoc.MaxSize)+1))
	if err != nil {
		return nil, yamldoc.Unreadable(name, err)
	}
	return yamldoc.Parse(name, data)
}

func (s *source) readList() {
	list := s.Root
	if list.Kind == yamldoc.Map {
		list = &yamldoc.Node{Kind: yamldoc.Null}
		for _, pair := range s.Fields(s.Root, "the file", yamldoc.Keys{Known: []string{"nodes", "workloads"}}) {
			if pair.Key == s.kind.many {
				list = pair.Value
			}
		}
		if _, found := s.Root.Find(s.kind.many); !found && s.Err() == nil {
			s.Errorf(s.Root.Line, "the file lists no %s; write %[1]s: [{name: ...}], or name another file", s.kind.many)
		}
	}
	for _, item := range items(s.Doc, list, s.kind.many, "name: a") {
		e := entry{line: item.Line}
		for _, pair := range s.Fields(item, "a "+s.kind.one, s.kind.keys) {
			if pair.Key == "name" {
				e.name, _ = s.Text(pair)
			} else {
				e.pairs = append(e.pairs, pair)
			}
		}
		s.add(e)
	}
}

// items returns the maps in a list, and records an error for anything else.
func items(doc *yamldoc.Doc, list *yamldoc.Node, what, example string) []*yamldoc.Node {
	if list.Kind != yamldoc.List && list.Kind != yamldoc.Null {
		doc.Errorf(list.Line, "%s must be a list, not %s; write [{%s}]", what, list.Kind, example)
	}
	var maps []*yamldoc.Node
	for _, item := range list.Items {
		if item.Kind == yamldoc.Map {
			maps = append(maps, item)
		} else {
			doc.Errorf(item.Line, "an item of %s must be a map, not %s; write {%s}", what, item.Kind, example)
		}
	}
	return maps
}

func (s *source) add(e entry) {
	e.name = strings.TrimSpace(e.name)
	switch first, taken := s.lines[e.name]; {
	case e.name == "":
		s.Errorf(e.line, "a %s has no name; give it one", s.kind.one)
	case !utf8.ValidString(e.name):
		s.Errorf(e.line, "this is not UTF-8 text; save the file as UTF-8")
	case utf8.RuneCountInString(e.name) > job.MaxName || strings.ContainsFunc(e.name, job.Control):
		s.Errorf(e.line, "%s %.64q needs another name; use plain text of at most %d characters", s.kind.one, e.name, job.MaxName)
	case taken:
		s.Errorf(e.line, "duplicate name: %s %.64q is also on line %d; rename one", s.kind.one, e.name, first)
	default:
		s.lines[e.name] = e.line
	}
	s.visit(s, e)
}

// check records err, if there is one, as being about a key.
func (s *source) check(line int, key string, err error) {
	if err != nil {
		s.Errorf(line, "%s: %v", key, err)
	}
}

// bounded parses an amount, and refuses one so large that sums of it could overflow.
func bounded[T interface {
	~int64
	fmt.Stringer
}](text string, parse func(string) (T, error), most T) (T, error) {
	value, err := parse(text)
	if err == nil && value > most {
		return 0, fmt.Errorf("%.64q is too large; give at most %s", text, most)
	}
	return value, err
}
