package remote

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/croft/croft/internal/core/job"
)

// DefaultWorkdir holds croft's files on a machine whose fleet names no folder.
const DefaultWorkdir = "~/.local/state/croft-worker"

// mostNoise bounds what a login's scripts may print before the shell answers.
const mostNoise = 1 << 20

// Shell is a POSIX shell on another machine that reads commands from its standard input.
type Shell interface {
	io.ReadWriter
	// Close ends it, and returns why it ended if it had failed. It may be called twice.
	Close() error
}

// Install says what agent to start, and where.
type Install struct {
	// Kind names the backend that it serves.
	Kind string
	// Workdir is a fleet's, and Folder the agent's own within it.
	Workdir, Folder string
	// Private refuses a Workdir that another account has made.
	Private bool
	// Needs is a program for which the user's login scripts are run, if it cannot give its version without them.
	Needs string
	// Runners is a local folder that may have builds of croft for other systems.
	Runners string
}

// dialogue is a conversation with a shell, which may read ahead: nothing is sent before the last answer has come.
type dialogue struct {
	shell Shell
	in    *bufio.Reader
}

// bootstrap copies croft to the machine unless it is there, and turns the shell into an agent. It returns the agent's folder.
func (d dialogue) bootstrap(ctx context.Context, install Install) (dir string, err error) {
	system, err := d.ask(`printf '\ncroft-system %s\n' "$(uname -sm)"`, "croft-system")
	if err != nil {
		return "", err
	}
	p, err := programFor(system, install.Runners)
	if err != nil {
		return "", err
	}
	script := `set -e; croft_mask=$(umask); umask 077; croft_work=` + ShellPath(cmp.Or(install.Workdir, DefaultWorkdir))
	if install.Private {
		script += `; mkdir -p "$croft_work"; [ -O "$croft_work" ] && [ ! -h "$croft_work" ] || { echo "$croft_work belongs to another account" >&2; exit 1; }`
	}
	script += `; mkdir -p "$croft_work/bin"; croft_work=$(cd "$croft_work" && pwd); printf 'croft-bin %s\n' "$croft_work/bin"`
	bin, err := d.ask(script, "croft-bin")
	if err != nil {
		return "", fmt.Errorf("%w; give the fleet a workdir that you can write to there", err)
	}
	fitted, err := d.fit(ctx, p, bin)
	if err == nil {
		err = d.deliver(fitted, bin)
	}
	if err != nil {
		return "", err
	}
	// Removing another build does not disturb an agent that is running it, and runners have copies of their own.
	script = `croft=` + job.SingleQuote(path.Join(bin, fitted.name)) + `; touch "$croft"; find "$croft_work/bin" -name 'croft-*' -mtime +30 -exec rm -f {} + 2>/dev/null || :; umask "$croft_mask"; ` +
		`set -- "$croft" ` + job.Quote([]string{Command, install.Kind}) + ` "$croft_work"/` + job.SingleQuote(install.Folder) + `; `
	if install.Needs != "" {
		script += job.SingleQuote(install.Needs) + ` --version </dev/null >/dev/null 2>&1 || ! command -v bash >/dev/null || exec bash -lc 'exec "$@"' bash "$@"; `
	}
	ready, err := d.ask(script+`exec "$@"`, readyWord)
	if err != nil {
		return "", fmt.Errorf("%w; if %s could not run there, use a build made with CGO_ENABLED=0, and a workdir that allows programs", err, filepath.Base(p.path))
	}
	if version, dir, _ := strings.Cut(ready, " "); version == strconv.Itoa(protocol) {
		return dir, nil
	}
	return "", fmt.Errorf("%s is another version of croft than this one; replace it", p.path)
}

// ask sends one line, and returns the rest of the first line in reply that starts with a word.
func (d dialogue) ask(line, word string) (string, error) {
	if _, err := io.WriteString(d.shell, line+"\n"); err != nil {
		return "", d.broke(err)
	}
	return d.await(word)
}

func (d dialogue) await(word string) (string, error) {
	for read := 0; read < mostNoise; {
		line, err := d.in.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", d.broke(err)
		}
		if _, rest, ok := strings.Cut(string(line), word+" "); ok {
			return strings.TrimSuffix(rest, "\n"), nil
		}
		read += len(line)
	}
	return "", errors.New("the shell prints without end; have its start-up files keep quiet when there is no terminal")
}

// broke prefers the shell's own account of why it ended.
func (d dialogue) broke(err error) error {
	return cmp.Or(d.shell.Close(), fmt.Errorf("the shell ended: %w", err))
}

// parcel is a file that can be run. Its name, or its folder's, says what is in it.
type parcel struct {
	name    string
	content io.Reader
	size    int64
}

// deliver puts a file in a folder of the machine, unless it is there.
func (d dialogue) deliver(p parcel, folder string) error {
	size := strconv.FormatInt(p.size, 10)
	script := `croft=` + job.SingleQuote(path.Join(folder, p.name)) + `; if [ -x "$croft" ]; then echo croft-has yes; else mkdir -p "${croft%/*}"; echo croft-has no` +
		`; head -c ` + size + ` >"$croft.$$" && [ $(wc -c <"$croft.$$") -eq ` + size + ` ] || { rm -f "$croft.$$"; exit 1; }` +
		`; chmod 700 "$croft.$$"; mv -f "$croft.$$" "$croft"; echo croft-got it; fi`
	if has, err := d.ask(script, "croft-has"); err != nil || has == "yes" {
		return err
	}
	if _, err := io.Copy(d.shell, p.content); err != nil {
		return d.broke(err)
	}
	_, err := d.await("croft-got")
	return err
}

// program is a build of croft. Its file stays open, so that an upgrade cannot change it after it was hashed.
type program struct {
	path, digest string
	file         *os.File
	size         int64
	// running says that it is this process's own.
	running bool
}

var programs struct {
	sync.Mutex
	byPath map[string]program
}

// Installed is the file that the running program is a copy of, if it is one. Other systems' builds are beside it. Set it before use.
var Installed string

// programFor finds the build for a system as uname -sm names it: one that was put aside for it, or else this one.
func programFor(system, runners string) (program, error) {
	goos, machine, _ := strings.Cut(strings.ToLower(system), " ")
	goarch := cmp.Or(map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[machine], machine)
	name := filepath.Base("croft-" + goos + "-" + goarch)
	self, _ := os.Executable()
	for _, dir := range append([]string{runners}, shippedBeside(cmp.Or(Installed, self))...) {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return openProgram(filepath.Join(dir, name))
		}
	}
	if goos != runtime.GOOS || goarch != runtime.GOARCH {
		return program{}, fmt.Errorf("it runs %s/%s, and this croft is for %s/%s; in croft's source, run `CGO_ENABLED=0 GOOS=%[1]s GOARCH=%[2]s go build -o %[5]s ./cmd/croft`",
			goos, goarch, runtime.GOOS, runtime.GOARCH, job.Quote([]string{filepath.Join(runners, name)}))
	}
	// This is the running program even once its file has been replaced.
	if p, err := openProgram("/proc/self/exe"); err == nil {
		p.path, p.running = self, true
		return p, nil
	}
	return openProgram(self)
}

// shippedBeside lists where an archive and a package keep the builds for other systems.
func shippedBeside(program string) []string {
	if target, err := filepath.EvalSymlinks(program); err == nil {
		program = target
	}
	dir := filepath.Dir(program)
	return []string{dir, filepath.Join(dir, "..", "lib", "croft")}
}

func openProgram(path string) (program, error) {
	programs.Lock()
	defer programs.Unlock()
	now, err := os.Stat(path)
	if err != nil {
		return program{}, err
	}
	if p, ok := programs.byPath[path]; ok {
		if was, err := p.file.Stat(); err == nil && os.SameFile(was, now) && p.size == now.Size() {
			return p, nil
		}
	}
	p, hash := program{path: path}, sha256.New()
	if p.file, err = os.Open(path); err != nil {
		return program{}, err
	}
	if p.size, err = io.Copy(hash, p.file); err != nil {
		return program{}, errors.Join(err, p.file.Close())
	}
	if p.digest = fmt.Sprintf("%x", hash.Sum(nil)[:8]); programs.byPath == nil {
		programs.byPath = map[string]program{}
	}
	programs.byPath[path] = p
	return p, nil
}

// ShellPath quotes a path for any POSIX shell, but for a first ~ and for $NAME
// and ${NAME}, which the shell fills in, and fails on if they are not set.
func ShellPath(path string) string {
	if rest, ok := strings.CutPrefix(path, "~"); ok && (rest == "" || rest[0] == '/') {
		path = "${HOME}" + rest
	}
	// NUL is in no path, and so can mark where the variables are.
	pieces := strings.Split(os.Expand(path, func(name string) string {
		if !job.Identifier(name) {
			return "$" + name
		}
		return "\x00" + name + "\x00"
	}), "\x00")
	for i, piece := range pieces {
		switch {
		case i%2 == 1 && job.Identifier(piece):
			pieces[i] = `"${` + piece + `:?}"`
		case piece != "":
			pieces[i] = job.SingleQuote(piece)
		}
	}
	return strings.Join(pieces, "")
}
